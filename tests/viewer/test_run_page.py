import re

from playwright.sync_api import expect

from tests.support import history
from tests.support.browser import PHONE, check_accessibility
from tests.support.viewing import fits_the_screen, go, panel, press, row, settled, show, viewing

TESTS, READ, SUBAGENT, GREP, DENIED, EDIT = 2, 3, 5, 7, 10, 12

PRICES = """
[models.own]
input = 1
output = 1
context_window = 4000
[models.tiny]
input = 1
output = 1
context_window = 1000
"""


def test_the_timeline_nests_overlaps_and_marks_and_a_step_opens_in_full(shown):
    with viewing(shown, "/runs/fix-rounding") as page:
        expect(page.locator(".attempt-row")).to_have_text("Crashed · Resumed as attempt 2")
        expect(page.locator(".stats")).to_contain_text("$0.2708of $0.50")
        expect(row(page, GREP)).to_have_attribute("aria-level", "4")
        expect(row(page, DENIED)).to_contain_text("denied")
        expect(page.locator(".step-row:has(.parallel) .name")).to_have_text(["Bash", "Read"])
        # In one go, since the bars are drawn again whenever more of the run arrives.
        tests, read, edit = page.evaluate(
            "(steps) => steps.map((n) => document.querySelector(`#step-${n} .bar`).getBoundingClientRect())",
            [TESTS, READ, EDIT],
        )
        assert tests["left"] <= read["left"] < read["right"] < tests["right"] < edit["left"]
        row(page, SUBAGENT).locator(".twisty").click()
        expect(row(page, GREP)).to_have_count(0)

        row(page, EDIT).click()
        expect(page).to_have_url(re.compile(f"#/runs/[0-9a-f]{{32}}\\?step={EDIT}$"))
        # It was opened by its name, and the link to a step did not open it afresh.
        expect(panel(page).locator(".edit")).to_be_visible()
        expect(row(page, SUBAGENT)).to_have_attribute("aria-expanded", "false")
        expect(panel(page).locator(".removed").last).to_have_text("-    return sum(net)")
        expect(panel(page).locator(".added")).to_have_count(2)
        expect(panel(page).locator(".hop-name b")).to_have_text(["The person", "agent"])
        expect(panel(page)).to_contain_text(re.compile("has been updated.*Verdictallow.*Receipt.*Key"))
        settled(page)
        check_accessibility(page)

        press(page, "1 denied")
        expect(panel(page)).to_contain_text(re.compile(r"Denied.*/srv/shop/\.env.*Ruledeny Read\(\.env\)"))
        go(page, "/runs/clean-up")
        expect(row(page, 3)).to_contain_text("bypass")
        expect(page.locator(".attention")).to_contain_text("Bypass")
        go(page, "/runs/make-it-perfect")
        expect(page.locator(".attention")).to_contain_text("Its budget is used up")


def test_the_conversation_the_plan_and_the_growth(shown):
    with viewing(shown, "/runs/fix-rounding?view=conversation") as page:
        expect(page.locator(".turn .attempt-row")).to_contain_text("Crashed")
        expect(page.locator(".speech").first).to_contain_text("Invoices are a cent off")
        expect(page.get_by_role("group", name="Parallel calls").locator("b")).to_have_text(["Bash", "Read"])
        expect(page.locator(".turn.nested")).to_have_count(3)
        check_accessibility(page, ".stage")

        show(page, "Plan")
        item = page.locator(".plan-row").filter(has_text="Round once, in cents")
        expect(item.locator(".preview")).to_have_text(["billing/invoice.py", "pytest -q"])
        expect(page.get_by_text("4 of 4 items done")).to_be_visible()
        check_accessibility(page, ".stage")

        show(page, "Spend and context")
        spend = page.get_by_role("img", name="Spend by step: $0.2708 of a $0.50 budget")
        expect(spend.locator(".limit-label")).to_have_text("budget $0.50")
        context = page.get_by_role("img", name="At most 40,372 tokens in one call, 20% of the 200k window")
        expect(context.locator(".limit-label")).to_have_text("listed window 200k")
        expect(context.locator(".mark-label")).to_have_text("compaction")
        check_accessibility(page, ".stage")
        spend.click(position={"x": 55, "y": 100})
        expect(panel(page)).to_contain_text("I will run the tests")

        # With no step for it, the prompt is read out of the first request.
        go(page, "/runs/clean-up?view=conversation")
        expect(page.locator(".speech.hue-person")).to_have_text("promptFree some disk space.")


def test_a_context_window_is_marked_only_where_it_is_listed_and_fits_the_calls(scene, shell):
    shell.home.joinpath("prices.toml").write_text(PRICES)
    marked = {"own": ["listed window 4k"], "tiny": [], "claude-sonnet-99": []}
    for model in marked:
        scene.start(model)
        scene.says("Done.", model=model, read=3000)
        scene.end()
    with viewing(shell.home) as page:
        for model, labels in marked.items():
            with page.expect_response("**/models?") as answer:
                go(page, f"/runs/{model}?view=growth")
            assert (answer.value.json()["models"][0]["context_window"] is None) == model.startswith("claude")
            context = page.get_by_role("img", name="At most 3,012 tokens")
            expect(context).to_be_visible()
            expect(context.locator(".limit-label")).to_have_text(labels)


def test_the_keyboard_reaches_everything_and_a_phone_holds_it(shown):
    def keys(*pressed, chosen=None):
        for key in pressed:
            page.keyboard.press(key)
        if chosen is not None:
            expect(panel(page).locator(".panel-title p")).to_contain_text(f"Step {chosen} ·")

    with viewing(shown) as page:
        expect(page.locator(".opener").first).to_have_text("fix-rounding")
        keys("j", "j", "k", "Enter")
        expect(page.locator(".attempt-row")).to_be_visible()
        keys("j", "j", chosen=1)
        keys("n", chosen=TESTS)
        keys("n", chosen=DENIED)
        page.get_by_role("button", name="1 resumed").focus()
        keys("Tab", "ArrowDown", "ArrowDown", "ArrowDown", chosen=EDIT + 1)
        expect(page.get_by_role("tree")).to_have_attribute("aria-activedescendant", f"step-{EDIT + 1}")
        keys("Home", "ArrowDown", "ArrowLeft", "ArrowDown", chosen=READ + 1)
        keys("ArrowUp", "ArrowRight", "ArrowRight", "Enter", chosen=TESTS)
        expect(panel(page)).to_be_focused()
        keys("Escape")
        expect(panel(page)).to_be_hidden()
        expect(page.get_by_role("tree")).to_be_focused()
        keys("?")
        expect(page.get_by_role("dialog")).to_contain_text("Keyboard shortcuts")
        keys("Escape")
        expect(page.get_by_role("dialog")).to_have_count(0)

        page.set_viewport_size(PHONE)
        for key, part in zip("4321", (".chart svg", ".plan-item", ".turn", ".step-row"), strict=True):
            keys(key)
            expect(page.locator(part).first).to_be_visible()
            assert fits_the_screen(page), part
        row(page, EDIT).click()
        expect(panel(page).locator(".edit")).to_be_in_viewport()
        assert panel(page).bounding_box()["width"] > PHONE["width"] * 0.9


def test_a_long_run_draws_only_what_is_near_the_screen(shell, bench):
    history.store(bench, *(history.tool({"command": f"echo {n}"}) for n in range(700)), name="long")
    with viewing(shell.home, "/runs/long?step=650") as page:
        expect(row(page, 650)).to_contain_text("echo 650")
        expect(row(page, 650)).to_be_in_viewport()
        assert page.get_by_role("treeitem").count() < 100
        page.evaluate("scrollTo(0, 30 * 320)")
        expect(row(page, 325)).to_contain_text("echo 325")
        show(page, "Conversation")
        expect(page.locator(".turn.chosen")).to_contain_text("echo 650")
        press(page, "Show earlier steps (600)")
        expect(page.locator(".turn")).to_have_count(200)


def test_the_edits_of_each_known_tool_read_as_diffs(scene, shell):
    lines = [f"line {n}" for n in range(20)]
    changed = {"oldText": "\n".join(lines), "newText": "\n".join([*lines[:10], "new", *lines[11:]])}
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+new\n*** End Patch"
    scene.start("edits")
    scene.calls("Write", {"file_path": "a.py", "content": "one\ntwo\n"})
    scene.calls("edit_file", {"path": "a.py", "edits": [changed]})
    scene.calls("apply_patch", {"paths": ["a.py"], "patch": patch})
    scene.calls(
        "apply_patch", {"paths": ["b.py"], "changes": {"b.py": {"type": "delete", "content": "gone"}}}
    )
    scene.end()
    with viewing(shell.home, "/runs/edits?view=conversation") as page:
        settled(page)
        wanted = ["+one", "+two", "-line 10", "+new", "-old", "+new", "-gone"]
        expect(page.locator(".added, .removed")).to_have_text(wanted)
        expect(page.locator(".edit .fold")).to_have_text(["7 unchanged lines", "6 unchanged lines"])


def test_a_reply_that_the_agent_repeats_is_in_the_conversation_once(scene, shell):
    scene.start("talk")
    scene.says("It is fixed.")
    scene.reports("message", "assistant", "It is fixed.")
    scene.reports("message", "assistant", "Anything else?")
    scene.end()
    with viewing(shell.home, "/runs/talk?view=conversation") as page:
        expect(page.locator(".turn .prose")).to_have_text(["It is fixed.", "Anything else?"])
        expect(page.locator(".turn").nth(1)).to_contain_text("what the model replied")


def test_a_message_that_cannot_be_read_is_not_called_a_repeat(scene, shell):
    scene.start("talk")
    scene.says("")
    scene.says("A secret.")
    scene.reports("message", "assistant", "Another secret.")
    scene.reports("message", "assistant", "long " * 100_000)
    scene.end()
    shell("erase", "talk", "--matching", "secret", "--reason", "asked", "--yes")
    with viewing(shell.home, "/runs/talk?view=conversation") as page:
        expect(page.locator(".turn").nth(3)).to_contain_text("Open the step to read it.")
        expect(page.locator(".turn").nth(2)).to_contain_text("[erased]")
        expect(page.locator(".turns")).not_to_contain_text("what the model replied")
