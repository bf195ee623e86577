"""The parts that a run of very many steps strains, given more than a test has the time to record."""

from playwright.sync_api import expect

from tests.support.viewing import settled, viewing

ROWS = 2_000_000
LIST = """async (rows) => {
    const { longList } = await import("/assets/shared/long-list.js");
    const { fill, h } = await import("/assets/shared/dom.js");
    const row = (at) => h("p", { id: `row-${at}`, class: "step-row" }, at);
    const draw = (from, to) => Array.from({ length: to - from }, (_, at) => row(from + at));
    window.list = longList({ class: "steps" }, draw);
    const card = h("div", { class: "card waterfall" }, list.element);
    fill(document.querySelector("main"), h("div", { class: "page" }, card));
    list.redraw(rows);
}"""
CHART = """async () => {
    const { chart } = await import("/assets/shared/charts.js");
    const points = Array.from({ length: 20000 }, (_, x) => ({ x, y: x === 777 ? 10 : x % 2 }));
    const options = { height: 200, span: [0, 19999], xText: String, yText: String };
    const series = [{ points, shape: "steps" }, { points, shape: "dots" }];
    document.querySelector("main").replaceChildren(chart("Noise", series, options));
}"""
SPENT = """async () => {
    const { growth } = await import("/assets/run/growth.js");
    const steps = Array.from({ length: 20000 }, (_, index) => ({ index, kind: "llm", cost_usd: "0.70" }));
    const source = { models: () => new Promise(() => {}) };
    const view = growth({ record: { steps, holders: [], head: {}, whole: { totals: {} }, source } });
    view.draw();
    return view.element.textContent;
}"""


def test_every_row_of_a_list_taller_than_a_browser_lays_out_can_be_reached(shown):
    with viewing(shown, "/approvals") as page:
        settled(page)
        page.evaluate(LIST, ROWS)
        for position in (ROWS - 1, ROWS // 2, ROWS // 2 + 1, 0):
            page.evaluate("(position) => list.reveal(position)", position)
            expect(page.locator(f"#row-{position}")).to_be_in_viewport(ratio=1)
        page.evaluate("scrollTo(0, document.documentElement.scrollHeight)")
        expect(page.locator(f"#row-{ROWS - 1}")).to_be_in_viewport(ratio=1)


def test_a_long_chart_draws_only_what_can_be_seen_keeps_a_lone_peak_and_gains_no_cent(shown):
    with viewing(shown, "/approvals") as page:
        settled(page)
        page.evaluate(CHART)
        line, width = page.locator(".line"), page.viewport_size["width"]
        assert line.get_attribute("d").count("H") < 4 * width
        assert line.evaluate("(line) => line.getBBox().height") == 160
        assert 0 < page.locator(".series circle").count() < width
        assert "$14000.00, with no budget" in page.evaluate(SPENT)
