"""The pages, in a real browser."""

import json
import math
import re
import shutil
import urllib.error
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from diplo_gen import Game, read_games
from diplo_gen.data.store.history import CounterHistory
from diplo_gen.models.model_folders import BUNDLED
from tests.commands import diplo_gen, wait_for
from tests.server.servers import Server
from tests.watch.web.conftest import View
from tests.watch.web.folders import HOSTILE, store

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(games):
    """After `games`, which needs an event loop: Playwright holds this thread's until it is done."""
    if not (program := shutil.which("chromium")):
        pytest.skip("the pages are tested in Chromium: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """No script may fail, no policy be broken, and nothing load from another place."""
    page, problems, hosts = browser.new_page(), [], set()
    page.set_default_timeout(60_000)
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda request: hosts.add(request.url.split("/")[2].partition(":")[0]))
    yield page
    page.close()
    assert (problems, hosts) == ([], {"127.0.0.1"})


def expect_phase(page, name):
    expect(page.locator("#board > svg")).to_have_attribute("aria-label", f"The board in {name}")
    assert page.url.endswith(f"#{name}")


def choose_filter(page, name, value):
    page.wait_for_load_state()  # The table is there before the script that follows a choice.
    with page.expect_navigation():
        page.select_option(f"[name={name}]", value)


def test_a_game_is_found_by_filters_and_stepped_through(page, view, games):
    names = [phase.name for phase in games[-2].phases]
    page.goto(f"{view.url}/games")
    expect(page.locator("#games tbody tr")).to_have_count(50)
    page.click("text=Older")
    expect(page.locator("#games tbody tr")).to_have_count(12)
    choose_filter(page, "winner", "FRANCE")
    expect(page.locator("#count")).to_have_text("1 game")
    page.click("#games a")
    expect_phase(page, "S1901M")
    for key, name in [("ArrowRight", names[1]), ("PageDown", "S1902M"), ("End", names[-1])]:
        page.keyboard.press(key)
        expect_phase(page, name)
    page.locator("#slider").fill("4")
    expect_phase(page, names[4])
    page.locator("#slider").press("ArrowLeft")
    expect_phase(page, names[3])
    page.reload()
    expect_phase(page, names[3])
    expect(page.locator("#centers .line")).to_have_count(7)
    expect(page.locator("#values .line")).to_have_count(7)
    page.click("#play")
    page.wait_for_url(lambda url: not url.endswith(names[3]))


def test_names_and_ids_stay_text_on_every_page(page, view):
    page.goto(view.url)
    page.locator("#endings a").filter(has_text=HOSTILE).click()
    expect(page.locator("#count")).to_have_text("1 game")
    choose_filter(page, "player", HOSTILE)
    expect(page.locator("#games td").nth(12)).to_have_text(HOSTILE)
    page.click("#games a")
    expect_phase(page, "S1902M")
    expect(page.locator("h2")).to_have_text(HOSTILE)
    expect(page.locator("header .run")).to_have_text("<run>")
    expect(page.locator("#orders li.failure").filter(has_text="A MUN")).to_contain_text(HOSTILE)
    expect(page.locator("#values")).to_have_text("This game records none.")
    page.click("#orders >> text=A MUN - BUR >> nth=0")
    expect(page.locator("#options")).to_contain_text("the record names no model")
    expect(page.locator("#options .chosen")).to_have_text("A MUN - BUR chosen")
    assert page.locator("img, #options .bar").count() == 0


@pytest.fixture(scope="module")
def server(tmp_path_factory, serving):
    folder = tmp_path_factory.mktemp("served")
    (folder / "token").write_text("sesame")
    flags = {"players": "model", "serving": serving, "max_nb_years": 2}
    with Server(folder / "run", token_file=folder / "token", **flags) as server:
        server.folder = folder / "run"
        wait_for(lambda: json.loads(server.get("/status", Authorization="Bearer sesame"))["paused"])
        yield server


def log_in(page, url):
    page.goto(url)
    page.fill("[name=token]", "sesame")
    page.keyboard.press("Enter")
    page.wait_for_selector("header")


def test_everything_but_health_needs_the_token_and_a_person_can_type_it(page, server):
    routes = "/ /status /metrics /charts /games /game /board.svg /powers.css /static/game.js /x"
    for route in (*routes.split(), "/options"):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            server.get(route)
    page.goto(server.url)
    page.fill("[name=token]", "sesam")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    assert page.context.cookies() == []
    log_in(page, f"{server.url}/games?ending=draw")
    expect(page.locator("#count")).to_have_text("0 games")
    (cookie,) = page.context.cookies()
    assert server.get("/status", Cookie=f"{cookie['name']}={cookie['value']}")
    for header in (
        {"Cookie": f"{cookie['name']}=x"},
        {"Authorization": f"Bearer {cookie['value']}"},
    ):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            server.get("/status", **header)


def test_the_dashboard_follows_a_server_and_names_what_limits_it(page, server):
    log_in(page, server.url)
    expect(page.locator("#limit")).to_have_text("learner")
    expect(page.locator("#advice")).to_contain_text("none is connected")
    for title in (
        "Games a second",
        "Throttle",
        "Batch size",
        "Latency",
        "Model version",
        "Workers",
    ):
        expect(page.locator("#charts h3").filter(has_text=re.compile(f"^{title}"))).to_be_visible()
    expect(page.locator("#powers tbody tr")).to_have_count(7)
    before = page.inner_text("#totals")
    with server.stream(name=HOSTILE, token="sesame") as stream:
        stream.new_version()
        expect(page.locator("#consumers td").first).to_have_text(HOSTILE)
        expect(page.locator("#totals")).not_to_have_text(before, use_inner_text=True)
    page.route("**/status", lambda route: route.abort())
    expect(page.locator("#problem")).to_contain_text("These figures are old")


def test_view_opens_a_folder_in_use_and_shows_each_orders_probability(page, server):
    game = next(read_games(server.folder))
    policy = game.phases[0].policy["FRANCE"]
    probability = math.exp(policy.log_probs[list(policy.locs).index("PAR")])
    with View(server.folder) as view:
        assert json.loads(view.get("/status"))["is_running"]
        page.goto(f"{view.url}/game?{urlencode({'id': game.id})}")
        shown = page.locator("#orders li").filter(has_text=re.compile("^A PAR")).locator(".bar")
        assert float(shown.inner_text().strip("%\n")) == pytest.approx(100 * probability, abs=0.5)


def test_the_dashboard_leads_from_a_start_to_its_games_and_shows_only_the_maps_powers(
    page, tmp_path
):
    flags = "--players=dumbbot,random", "--map=standard_france_austria", "--num-games=12"
    strategy = "--start-strategy=[beginning, {kind: random_opening, name: <i>wild}]"
    assert diplo_gen("run", "--out", tmp_path, "--seed=1", strategy, *flags).returncode == 0
    wild = [game for game in read_games(tmp_path) if game.start_strategy == "<i>wild"]
    with View(tmp_path) as view:
        page.goto(view.url)
        expect(page.locator("#players tbody tr")).to_have_count(2)
        page.click("#starts >> text=<i>wild")
        expect(page.locator("#count")).to_have_text(f"{len(wild)} games")
        length = sum(len(game.phases) - 1 for game in wild) / len(wild)
        expect(page.locator("#means")).to_contain_text(f"{length:.1f} phases a game")
        expect(page.locator("[name=leader] option")).to_have_text(["any", "AUSTRIA", "FRANCE"])


def test_a_chosen_unit_shows_its_options_and_the_searchs_candidates(
    page, tmp_path, tmp_path_factory
):
    model = shutil.copytree(BUNDLED["model-2"], tmp_path_factory.mktemp("a(b)") / "1")
    players = f"--players=search,model:{model}(temperature=2)"
    flags = players, "--power=FRANCE", "--max-nb-years=1", "--num-games=1"
    assert diplo_gen("run", "--out", tmp_path, "--seed=1", "--workers=1", *flags).returncode == 0
    (game,) = read_games(tmp_path)
    policy = game.phases[0].policy["ITALY"]
    with View(tmp_path) as view:
        page.goto(f"{view.url}/game?{urlencode({'id': game.id})}")
        page.locator('#board [data-unit="A ROM"]').click(position={"x": 6, "y": 6})
        expect(page.locator("#options")).to_contain_text("As it was drawn: at temperature 2")
        expect(page.locator("#orders .name").first).to_have_text("model(temperature=2) v1")
        legal = Game().get_all_possible_orders()["ROM"]
        texts = page.locator("#options li > span").all_inner_texts()
        assert sorted(text.removesuffix(" chosen") for text in texts) == sorted(legal)
        shown = float(page.inner_text("#options .chosen .bar").strip("%\n"))
        recorded = math.exp(policy.log_probs[list(policy.locs).index("ROM")])
        assert shown == pytest.approx(100 * recorded, abs=0.5)
        expect(page.locator("#candidates")).to_have_count(0)

        page.locator("#orders button").filter(has_text=re.compile("^A PAR")).press("Enter")
        order_sets = game.phases[0].search["FRANCE"].order_sets
        expect(page.locator("#candidates li")).to_have_count(len(order_sets))
        for order in game.phases[0].orders["FRANCE"].value:
            expect(page.locator("#candidates .chosen")).to_contain_text(order)

        fall = [phase.name for phase in game.phases].index("F1901M")
        page.locator("#slider").fill(str(fall))
        expect(page.locator("#why")).to_be_hidden()
        for row, by_power in enumerate((game.rewards, game.returns)):
            cells = page.locator("#targets tbody tr").nth(row).locator(".number").all_inner_texts()
            expected = [by_power[power].value[fall] for power in sorted(by_power)]
            assert any(expected)
            assert list(map(float, cells)) == pytest.approx(expected, abs=6e-4)
        for query in ("phase=99&power=FRANCE", "phase=-1&power=FRANCE", "phase=0&power=x"):
            with pytest.raises(urllib.error.HTTPError, match="400"):
                view.get(f"/options?id={game.id}&{query}")


def test_figures_with_one_title_share_a_chart_of_at_most_seven_lines(page, tmp_path):
    names = ["score", *(f"score/{n}" for n in range(9)), "odd/__proto__", f"odd/{HOSTILE}", "loss"]
    history = CounterHistory(store(tmp_path, []))
    for seconds in (0, 2):
        figures = {f"learner/{name}": seconds + place for place, name in enumerate(names)}
        history.append({"time": 0, "session": 0, "seconds": seconds} | figures)
    with View(tmp_path) as view:
        page.goto(view.url)
        cards = page.locator("#curves article")
        titles = ["loss", "odd", "score", "score", "score"]
        expect(cards).to_have_text([re.compile(f"^{title}") for title in titles])
        assert [card.locator(".line").count() for card in cards.all()] == [1, 2, 1, 7, 2]
        expect(cards.nth(1).locator(".key > span")).to_have_text([f"{HOSTILE} 13", "__proto__ 12"])
        colours = (
            cards.nth(3)
            .locator(".line")
            .evaluate_all("lines => lines.map((line) => getComputedStyle(line).stroke)")
        )
        assert len(set(colours)) == 7
