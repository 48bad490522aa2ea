"""Run only the agent's port, and ship what it records to Kafka."""

from governance.interfaces.cli.roles import Role, role_command

app = role_command(Role.PROXY, __doc__)
