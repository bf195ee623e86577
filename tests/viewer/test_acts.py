import re
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

from counterfoil.gate.requests import CallAsk, StepRequest
from tests.support import client, showcase
from tests.support.browser import allow_refusals, check_accessibility, open_page
from tests.support.fleet import Fleet
from tests.support.replies import Turn
from tests.support.scene import stored
from tests.support.shell import finish, python, waiting
from tests.support.viewing import go, panel, press, row, show, viewing

REFUNDS = """
import counterfoil
with counterfoil.open_run("ticket", ask="refund") as run:
    for account in (12345678901234567891, 2):
        try:
            run.effect("refund", lambda payload, key: print("sent", payload, flush=True), {"to": account})
        except counterfoil.Error as error:
            print(error.code, "one is enough" in str(error))
"""
NOT_WAITING = """
import counterfoil
try:
    with counterfoil.open_run("ticket", ask="refund", wait=False) as run:
        run.effect("refund", print, {"to": 1})
except counterfoil.Error as error:
    raise SystemExit(error.code)
"""


@contextmanager
def running(shell, code):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(python(code), env=shell.environment, cwd=shell.folder, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_an_approval_releases_a_waiting_run_and_a_rejection_refuses_its_call(shell):
    with running(shell, REFUNDS) as agent:
        waiting(shell)
        with viewing(shell.home, "/runs/ticket") as page:
            expect(page.locator(".attention")).to_contain_text("refund is waiting for approval")
            check_accessibility(page, ".attention, .stage")
            press(page, "Approve…")
            dialog = page.get_by_role("dialog")
            expect(dialog.locator(".value")).to_have_text("to:12345678901234567891")
            check_accessibility(page, "dialog")
            press(dialog, "Approve")
            expect(row(page, 0)).to_contain_text("approved")
            expect(row(page, 1)).to_contain_text("waiting")

            page.get_by_role("link", name="Approvals 1").click()
            expect(page.locator(".value")).to_have_text("to:2")
            check_accessibility(page, "main")
            press(page, "Reject…")
            dialog.get_by_label("Reason").fill("one is enough")
            page.keyboard.press("Enter")
            expect(page.get_by_text("Nothing is waiting")).to_be_visible()
            assert finish(agent).stdout == "sent {'to': 12345678901234567891}\napproval_rejected True\n"
            go(page, "/runs/ticket?step=1")
            expect(panel(page)).to_contain_text(re.compile("rejected by .*Reasonone is enough"))
    assert "Reason    one is enough" in shell("show", "ticket:1").stdout


def test_a_request_that_outlives_its_program_is_approved_from_the_runs_page(shell):
    with running(shell, NOT_WAITING) as agent:
        finish(agent, code=1)
    with viewing(shell.home, "/runs/ticket") as page:
        press(page, "Approve…")
        expect(page.get_by_role("dialog").locator(".value")).to_be_visible()
        press(page.get_by_role("dialog"), "Approve")
        expect(row(page, 0)).to_contain_text("approved")
        assert shell.json("approvals") == []


def test_a_call_in_doubt_is_resolved_and_a_second_answer_is_refused_in_words(scene, shell):
    showcase.refund_in_doubt(scene)
    with viewing(shell.home, "/runs/ticket-4417") as page:
        expect(page.locator(".attention")).to_contain_text("refund.issue may or may not have happened")
        press(page, "Resolve…")
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text("ord_5512")
        dialog.get_by_label("It happened").check()
        dialog.get_by_label("Result").fill('{"refund_id": "rf_1"}')
        dialog.get_by_label("Reason").fill("it is in the ledger")
        check_accessibility(page, "dialog")
        press(dialog, "Resolve")
        expect(row(page, 1)).to_contain_text("resolved")
        step = shell.show("ticket-4417:1")
        assert (step["status"], step["content"]["output"]) == ("ok", {"refund_id": "rf_1"})
        assert step["content"]["resolution"] == "it is in the ledger"

        run = showcase.refund_in_doubt(scene)
        go(page, f"/runs/{run}")
        press(page, "Resolve…")
        shell("resolve", f"{run}:1", "--done")
        dialog.get_by_label("It did not happen").check()
        press(dialog, "Resolve")
        expect(dialog.get_by_role("alert")).to_contain_text("not in doubt")
        allow_refusals(page, 400, 409)


def test_whoever_resolves_a_call_sees_the_arguments_that_were_sent(scene, shell):
    scene.start("changed")
    contents = {"input": stored({"cents": 100}), "changed_input": stored({"cents": 900})}
    call = CallAsk(target="refund", payload=b"{}", effect=True)
    request = StepRequest(
        id="a", kind="tool_call", name="refund", origin="proxy", contents=contents, call=call
    )
    scene.gate.admit(scene.lease, request)
    scene.crash()
    with viewing(shell.home, "/runs/changed") as page:
        press(page, "Resolve…")
        expect(page.get_by_role("dialog").locator(".value")).to_have_text("cents:900")


def test_a_live_run_updates_by_itself_until_it_is_cancelled(shell, model):
    model.script = [Turn("The first reply."), Turn("The second reply.")]
    with shell.live_run("--name", "live", code=None) as live, viewing(shell.home, "/runs/live") as page:
        expect(page.get_by_text("They appear here as the agent works.")).to_be_visible()
        client.call(live)
        expect(row(page, 0)).to_contain_text("The first reply.")
        show(page, "Conversation")
        client.call(live, "chat")
        expect(page.locator(".speech").last).to_contain_text("The second reply.")
        expect(page.locator(".stats")).to_contain_text("2 model calls")

        press(page, "Cancel run…")
        page.get_by_label("Reason").fill("wrong branch")
        press(page.get_by_role("dialog"), "Cancel the run")
        live.process.wait(150)
        expect(page.locator(".title-row .badge")).to_have_text("cancelled")
        expect(page.locator(".attention")).to_contain_text("wrong branch")
        expect(page.get_by_role("button", name="Cancel run…")).to_have_count(0)
    assert shell.show("live")["cancellation"]["reason"] == "wrong branch"


def test_a_reader_at_a_teams_server_sees_what_waits_and_gets_no_buttons(scene, shell):
    showcase.waiting_refund(scene)
    fleet = Fleet(shell.home.parent)
    with fleet.in_process() as address, open_page() as page:
        page.goto(f"{address}/#/runs/ticket-4821")
        page.get_by_label("Token").fill(fleet.token("reader"))
        press(page, "Continue")
        expect(page.locator(".attention")).to_contain_text("refund.issue is waiting for approval")
        expect(page.locator("main").get_by_role("button")).to_have_count(0)
        go(page, "/approvals")
        expect(page.get_by_text("Your role may read this, but not decide it.")).to_be_visible()
        expect(page.locator("main").get_by_role("button")).to_have_count(0)
        allow_refusals(page, 401)
