from governance.features.approvals import operations
from governance.interfaces.console.app import ConsoleApp
from governance.interfaces.console.connection import Connection
from sidecar.settings import Settings
from tests.console.driving import Driver


async def test_a_reviewer_approves_and_denies_held_calls(up, agent):
    def ask(number):
        request = operations.HoldRequest(
            hold_id=f"{number:024}",
            agent=agent,
            rules=["big-refunds"],
            tool="refund",
            arguments={"note": f"[bold]case {number}"},
            wait_seconds=600,
        )
        return up.api.call(operations.hold_call, request).state

    assert [ask(1), ask(2)] == ["waiting"] * 2
    app = ConsoleApp(Connection(Settings(data_dir=up.data_dir), up.api))
    async with app.run_test(size=(100, 30)):
        driver = Driver(app)
        await driver.see("Approvals ●")
        await driver.press("A")
        await driver.see("[bold]case 2")
        await driver.press("a", then="Let refund run?")
        await driver.press("1", then="approved")
        await driver.saved()
        assert app.view.list.current.state == "waiting"
        app.view.list.set_rows(app.view.list.rows, select=f"{1:024}")
        await driver.press("d", then="denied")
        await driver.saved()
        await driver.until(lambda: ask(1) == "denied")
    assert [ask(2), ask(2)] == ["released", "spent"]
