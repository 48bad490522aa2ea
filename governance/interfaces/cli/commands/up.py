"""Run the proxy, the store and the API in one process."""

from governance.interfaces.cli.roles import Role, role_command

app = role_command(Role.PROXY | Role.CONSUME | Role.SERVE, __doc__)
