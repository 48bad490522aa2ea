"""Move records from Kafka into the store."""

from governance.interfaces.cli.roles import Role, role_command

app = role_command(Role.CONSUME, __doc__)
