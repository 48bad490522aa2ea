"""Run the API, and the jobs that find drift and open cases."""

from governance.interfaces.cli.roles import Role, role_command

app = role_command(Role.SERVE, __doc__)
