"""The dashboard, in Chromium."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from scripts.demo import CLUSTER, place_pods
from tests.support.browser import Proxy, start_chromium
from tests.support.client import Client
from tests.support.objects import booked_pod, card, managed_node, plugin_node, pod, share
from tests.support.process import ROOT

STATUS = ("--status-listen", "127.0.0.1:0")


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get(url)
        self.expect("#status", "Live")

    def each(self, selector, expression="each.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((each) => {expression})"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return "\n".join(self.each(selector, "each.checkVisibility() ? each.textContent : ''"))

    def until(self, condition, what):
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: condition(), f"waited for {what}")

    def expect(self, selector, words):
        self.until(lambda: words in self.text(selector), f"{words!r} in {selector}")

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def type(self, selector, *keys):
        self.driver.find_element(By.CSS_SELECTOR, selector).send_keys(*keys)

    def names(self):
        return self.each(".about b")

    def focus(self):
        return self.driver.execute_script("return document.activeElement.id || document.activeElement.value")

    def errors(self):
        return [entry for entry in self.driver.get_log("browser") if entry["source"] != "network"]


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def page(chromium, cleanup):
    """Any script error or breach of the security policy fails the test."""
    yield Page(chromium)
    chromium.get("about:blank")
    assert not Page(chromium).errors()


@pytest.fixture
def example(start_gpupack):
    server = start_gpupack("--cluster", ROOT / CLUSTER, *STATUS)
    place_pods(server)
    return server


def address(port):
    return f"http://127.0.0.1:{port}/"


def test_both_listeners_serve_the_page_under_a_strict_policy(example, cleanup):
    status = Client(example.status_port)
    cleanup.callback(status.close)
    for client in (example.http, status):
        for path, name in (("/", "index.html"), ("/dashboard.css", "dashboard.css"), ("/icon.svg", "icon.svg")):
            reply = client.send("GET", path)
            assert reply.body == (ROOT / "extender/dashboard" / name).read_bytes()
            policy = reply.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'")
            assert "unsafe" not in policy


def test_cards_are_divided_into_shares_replicas_and_slices(page, serve):
    device = card()
    pods = [booked_pod("quarter", "a", device, 4096), booked_pod("half", "a", device, 8192)]
    pods[1]["metadata"]["namespace"] = "other"
    seated = pod("seated", {"nvidia.com/gpu": 1}, nodeName="b")
    page.open(address(serve([managed_node("a", [device]), plugin_node("b", 2, 4), *pods, seated]).port))
    page.expect("#count", "2")
    parts = "[each.textContent, Math.round(4 * each.offsetWidth / each.parentNode.offsetWidth)]"
    assert sorted(page.each("#node-0 .segment", parts)) == [["", 1], ["half", 2], ["quarter", 1]]
    assert page.each("#node-1 .segment", parts) == [["~seated", 1]] + [["", 1]] * 7
    colours = dict(page.each(".segment.pod", "[each.textContent, getComputedStyle(each).backgroundColor]"))
    assert colours["quarter"] == colours["~seated"] != colours["half"]
    assert "16 GiB" in page.text(".total.booked")
    assert page.each("#access", "each.hidden") == [True]


def test_the_example_cluster_is_searched_and_read_by_keyboard(page, example):
    page.open(address(example.port))
    page.expect("#pending", "research/too-big")
    assert example.state()["pending"][0]["reason"] in page.text("#pending")
    assert "3g.40gb" in page.text(".unit")
    assert "unknown" not in page.text("#totals")
    for query, field, wanted in (("RERANK", "name", "reranker"), ("media/", "namespace", "media")):
        nodes = {each["node"] for each in example.bookings() if each[field] == wanted}
        page.press("/", query)
        assert set(page.names()) == nodes
        page.press(Keys.ENTER)
        assert wanted in page.text("#details")
    page.press(Keys.DOWN)
    assert page.each("#details h2") == page.each("[aria-selected=true] .about b") == page.names()[1:2]
    page.press(Keys.ESCAPE, "/", "tesla t4-man")
    assert page.names() == ["t4-managed"]
    assert not page.text("#details")
    page.type("#namespaces button[value='search/']", Keys.ENTER)
    assert page.each("#search", "each.value") == ["search/"]


def test_the_theme_follows_the_system_until_one_is_chosen(page, example):
    def background():
        return page.each("body", "getComputedStyle(each).backgroundColor")

    page.open(address(example.port))
    seen = {}
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        seen[scheme] = background()
    page.type("#theme", "Dark")
    page.open(address(example.port))
    assert background() == seen["dark"] != seen["light"]


def test_odd_names_show_as_text_and_trouble_is_marked_in_words(page, serve, cleanup):
    odd, shown = "<img src=x>\"'&amp;\x1b\u202e", "<img src=x>\"'&amp;\\u{1b}\\u{202e}"

    # Kubernetes allows no such names, so they are put in on the way.
    def edit(state):
        node, summary = state["nodes"][0], state["summary"]
        node |= {"name": odd, "warnings": [odd]}
        node["gpus"][0] |= {"model": odd, "borrowed": True}
        node["gpus"][0]["pods"][0] |= {"name": odd, "namespace": odd, "overuse": True, "usedMemoryMiB": 9216}
        state["pending"] = [{"namespace": odd, "name": odd, "reason": odd}]
        summary["namespaces"][0]["namespace"] = summary["models"][0]["model"] = odd

    device = card()
    server = serve([managed_node("a", [device, card(healthy=False)]), booked_pod("greedy", "a", device, 8192)])
    page.open(cleanup.enter_context(Proxy(server.port, edit)).url)
    page.expect(".about b", shown)
    page.type("#nodes", Keys.HOME)
    for place in (".about p", ".node .warning", ".segment.pod", "#details", "#pending .note", "#namespaces", "#models"):
        assert shown in page.text(place), place
    assert shown in page.each(".segment.pod", "each.title")[0]
    assert not page.each("main img")
    for mark in ("▲", "borrowed", "unhealthy"):
        assert mark in page.text(".card")
    assert "uses 9 GiB" in page.text("#details")


def test_5000_nodes_update_in_place_a_few_pages_at_a_time(page, serve, cleanup):
    server = serve([managed_node(f"gpu-{number:04}") for number in range(5000)])
    proxy = cleanup.enter_context(Proxy(server.port))
    page.open(proxy.url)
    page.until(lambda: page.text("#count") == "5,000", "every node")
    page.type("#nodes", Keys.END)
    assert page.names()[-1] == "gpu-4999"
    assert len(page.names()) < 30
    top = page.each("#nodes", "each.scrollTop")
    page.until(lambda: 304 in proxy.state_statuses, "an unchanged page")

    proxy.state_statuses.clear()
    assert server.schedule(pod("newcomer", share("8Gi")), ["gpu-4998"])
    page.expect(".segment.pod", "newcomer")
    assert proxy.state_statuses.count(200) < 20
    assert (page.each("#nodes", "each.scrollTop"), page.focus()) == (top, "nodes")

    page.type("#models button", "")
    focus = page.focus()
    proxy.down = True
    page.expect("#trouble", "unreachable")
    assert "newcomer" in page.text(".segment.pod")
    assert server.schedule(pod("latecomer", share("8Gi")), ["gpu-4999"])
    proxy.down = False
    page.expect("#details", "latecomer")
    page.until(lambda: not page.text("#trouble"), "the warning to go")
    assert page.focus() == focus == card()["model"]


def test_nodes_that_come_and_go_move_the_pages_but_not_the_view(page, api, connect):
    nodes = api.create_all(managed_node(f"gpu-{number:03}") for number in range(101))
    page.open(address(connect().port))
    page.until(lambda: page.text("#count") == "101", "both pages")
    page.type("#nodes", Keys.END)
    place = page.each("[aria-selected=true]", "[each.getBoundingClientRect().top, each.textContent]")
    api.create(managed_node("first"))
    page.until(lambda: page.text("#count") == "102", "the new node")
    assert "gpu-099" in page.names()
    assert page.each("[aria-selected=true]", "[each.getBoundingClientRect().top, each.textContent]") == place
    for node in nodes[-2:]:
        api.delete(node)
    page.until(lambda: page.text("#count") == "100", "the second page to go")
    assert page.names()[-1] == "gpu-098"


def test_a_token_shows_hidden_names_and_is_kept_only_in_memory(page, api, connect, control_plane):
    api.create(managed_node("gpu"))
    server = connect(*STATUS)
    assert server.schedule(api.create(pod("private", share("8Gi"))), ["gpu"])
    page.open(address(server.status_port))
    page.expect("#access", "Pod names are hidden")
    assert "private" not in page.driver.page_source
    page.type("#token", "mistyped", Keys.ENTER)
    page.expect("#access", "does not accept that token")
    page.type("#token", control_plane.tokens["admin"], Keys.ENTER)
    page.expect(".segment.pod", "private")
    kept = "return [localStorage.length, sessionStorage.length, document.cookie, location.search]"
    assert page.driver.execute_script(kept) == [0, 0, "", ""]
    page.type("#forget", Keys.ENTER)
    page.expect("#access", "Pod names are hidden")
    assert "private" not in page.driver.page_source
