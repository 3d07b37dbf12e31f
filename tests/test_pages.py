"""Both pages in Chromium, under a path behind a proxy that can hang or fail."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from conftest import ARMENIAN, EXAMPLES, LABELS, TEXTS, trained
from serving import server, wait_until

import comity
from comity.review.queue import Entry, Queue
from comity.review.store import FeedbackStore
from comity.server import native

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

KEY = "a-key-for-moderators"
RUDE, KIND = "You are a stupid idiot.", "Thanks for the fix, it works well."
MARKUP = "🙂 <img src=x> what an idiot"
LONG = f"{KIND}\n" * 200 + f"{MARKUP}\n{KIND}"
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


class Proxy(ThreadingHTTPServer):
    """Serves `upstream` under /comity/. `faults` maps a path to "hang" or "fail"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.url, self.faults, self.released = f"http://127.0.0.1:{self.server_port}/comity/", {}, threading.Event()


class Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        path, body = self.path.removeprefix("/comity"), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.faults.get(path) == "hang":
            self.server.released.wait(30)
        elif path == self.path or path in self.server.faults:
            self.send_error(502)
        else:
            with contextlib.suppress(OSError, RuntimeError, httpx.TransportError):
                answer = self.server.upstream.request(self.command, path, content=body, headers=dict(self.headers))
                self.send_response_only(answer.status_code)
                for header in answer.headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.content)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def proxied(folder, *options, **keywords):
    with (
        Proxy() as proxy,
        server("--feedback", folder / "feedback.db", "--review-key", KEY, *options, **keywords) as proxy.upstream,
        FeedbackStore(folder / "feedback.db") as proxy.store,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.released.set()
            proxy.shutdown()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with proxied(tmp_path_factory.mktemp("pages"), "--review", "--api-key", "scoring") as proxy:
        yield proxy


@pytest.fixture
def site(shared):
    shared.faults.clear()
    shared.store.delete(entry.id for entry in shared.store.entries())
    Queue(shared.store).clear()
    return shared


@pytest.fixture
def visit(browser):
    """Opens pages that may have no script error, break no policy, and load nothing from elsewhere."""
    pages, faults = [], []

    def visit(site, path="", **options):
        pages.append(page := browser.new_page(**options))
        # The pages' own patience, cut short only where the server is made to hang.
        page.add_init_script(
            "const real = AbortSignal.timeout; AbortSignal.timeout = ms => real(window.patience ?? 10 * ms)"
        )
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((site.url, "data:", "blob:")) or faults.append(request.url),
        )
        page.goto(site.url + path)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


def fill_queue(site, *texts):
    Queue(site.store).add_backlog([Entry(text, -place, 0, f"row {place}") for place, text in enumerate(texts)])


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("body[aria-busy=false]")
        page.keyboard.press(key)
    page.wait_for_selector("body[aria-busy=false]")


def click(page, selector):
    press(page)
    page.click(selector)
    press(page)


def stored(site):
    return {entry.text: entry.labels for entry in site.store.entries()}


def fits_the_screen(page, selector):
    box, screen = page.locator(selector).first.bounding_box(), page.viewport_size
    is_narrow = page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
    return is_narrow and box["y"] >= 0 and box["y"] + box["height"] <= screen["height"]


def test_reviewing_by_keyboard(site, visit):
    fill_queue(site, RUDE, ARMENIAN, KIND)
    page = visit(site, f"review#key={KEY}")
    press(page, "3", "h")
    assert (page.url, page.inner_text("#passage"), page.inner_text("#waiting")) == (
        f"{site.url}review",
        ARMENIAN,
        "2 waiting",
    )
    press(page, "s", "ArrowLeft")
    assert stored(site) == {RUDE: {"insult": 1, "toxicity": 1}, KIND: {"toxicity": 0}}
    assert "That leaves 1 text" in page.inner_text("#empty")

    for text in (KIND, ARMENIAN, RUDE):
        press(page, "z")
        assert page.inner_text("#passage") == text
    assert (stored(site), page.is_disabled("#undo")) == ({}, True)

    page.keyboard.down("h")
    press(page)
    page.keyboard.down("h")  # held down
    page.keyboard.up("h")
    press(page, "Alt+f")
    assert list(stored(site)) == [RUDE]

    click(page, "#tabs [value=decisions]")
    press(page, "f")  # means nothing here
    with page.expect_download() as download:
        page.click("#exports [value=csv]")
    assert RUDE in download.value.path().read_text(encoding="utf-8-sig")
    click(page, "#history button")
    assert stored(site) == {}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_the_worst_passage_and_the_buttons_are_in_view(site, visit, scheme):
    fill_queue(site, LONG, "w" * 500)
    page = visit(site, f"review#key={KEY}", color_scheme=scheme, **PHONE)
    press(page)
    assert (page.inner_text("#passage"), page.inner_text("#passage mark")) == (MARKUP, "idiot")
    assert page.text_content("#whole") == LONG
    assert all(fits_the_screen(page, part) for part in ("#passage", "button.harm", "#skip", "#blur"))
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
    assert (red < 128) == (scheme == "dark")

    def is_blurred():
        return "blur" in page.evaluate("getComputedStyle(document.getElementById('passage')).filter")

    page.tap("#blur")
    page.reload()
    press(page)
    assert is_blurred()
    page.tap("#passage")
    assert not is_blurred()
    page.tap("#picker button.harm")
    expect(page.locator("#passage")).to_contain_text("www")
    assert is_blurred() and fits_the_screen(page, "button.harm")


def test_with_independent_labels_each_is_a_yes_or_a_no(site, visit):
    script = """async about => {
        const { picker } = await import("./static/shared.js"), decided = [];
        document.body.replaceChildren(...picker(about, { prediction: ["rude"] }, labels => decided.push(labels)));
        for (const key of "h1h2hf") document.querySelector(`[data-keys~="${key}"]`).click();
        return decided;
    }"""
    decided = visit(site, "review").evaluate(script, native.about(trained("svm", "labels")))
    assert [(each["rude"], each["personal"]) for each in decided] == [(1, 0), (0, 1), (0, 0)]


def test_two_moderators_sign_in_and_get_different_texts(site, visit):
    fill_queue(site, RUDE, KIND)
    first, second = visit(site, f"review#key={KEY}"), visit(site, "review")
    expect(first.locator("#passage")).to_have_text(RUDE)
    second.fill("#key", "scoring")
    second.keyboard.press("Enter")
    expect(second.locator("#problem")).to_contain_text("not valid")
    second.fill("#key", KEY)
    second.keyboard.press("Enter")
    expect(second.locator("#passage")).to_have_text(KIND)


def test_a_decision_that_is_not_stored_stays_on_screen(site, visit):
    fill_queue(site, RUDE, KIND)
    page = visit(site, f"review#key={KEY}")
    press(page)
    site.faults |= {"/v1/review/decide": "hang", "/v1/review/next": "fail"}
    page.evaluate("window.patience = 500")
    press(page, "h")
    assert ("does not answer" in page.inner_text("#problem"), page.inner_text("#passage")) == (True, RUDE)
    page.evaluate("window.patience = undefined")
    del site.faults["/v1/review/decide"]
    click(page, "#retry")
    press(page, "f")
    assert (stored(site), page.is_hidden("#item")) == ({RUDE: {"toxicity": 1}}, True)
    site.faults.clear()
    click(page, "#retry")
    assert (page.inner_text("#passage"), page.is_hidden("#problem")) == (KIND, True)


def test_retraining_applying_and_rolling_back(tmp_path, visit):
    with proxied(tmp_path, EXAMPLES, command="review") as site:
        before = site.upstream.get("/healthz").json()
        site.store.suggest(
            {text: {"toxicity": label == "rude"} for text, label in zip(TEXTS[:200], LABELS, strict=False)}
        )
        page = visit(site, f"#key={KEY}")
        click(page, "#tabs [value=model]")
        click(page, "text=Retrain on 200 labels")
        expect(page.locator("#outcome")).to_be_visible(timeout=240_000)
        assert ("before" in page.inner_text("#sentences").lower(), site.upstream.get("/healthz").json()) == (
            True,
            before,
        )

        click(page, "#apply")
        after = site.upstream.get("/healthz").json()
        assert before["model"] != after["model"] == comity.load(tmp_path / "feedback.db.comity").fingerprint
        stale = site.upstream.post(
            "/v1/review/rollback", json={"model": before["model"]}, headers={"Authorization": f"Bearer {KEY}"}
        )
        assert stale.json()["kind"] == "MODEL_CHANGED"
        click(page, "#rollback")
        assert site.upstream.get("/healthz").json() == before


def checking(site, visit, text, **options):
    page = visit(site, **options)
    page.fill("#comment", text)
    expect(page.locator("#verdict")).to_have_text("Paste an API key above.")
    page.fill("#key", "scoring")
    expect(page.locator("#result")).to_be_visible()
    return page


def test_checking_a_long_post_and_correcting_it(site, visit):
    page = checking(site, visit, LONG, viewport={"width": 375, "height": 800})
    assert "The model reads English" in page.inner_text("header")
    assert (page.inner_text("#verdict"), page.inner_text("#why mark")) == ("Flagged: offensive", "idiot")
    assert MARKUP in page.inner_text("#why") and fits_the_screen(page, "#why mark")
    assert (page.locator(".score").count(), page.locator(".tick").count()) == (6, 5)

    page.click("#correct summary")
    page.click("#picker button.calm")
    expect(page.locator("#corrected")).to_be_visible()
    assert (page.inner_text("#verdict"), stored(site)) == ("Not flagged", {LONG: {"toxicity": 0}})
    page.click("#undo")
    expect(page.locator("#verdict")).to_have_text("Flagged: offensive")
    page.fill("#comment", ARMENIAN)
    expect(page.locator("#verdict")).to_contain_text("Not judged")
    assert (stored(site), Queue(site.store).waiting()) == ({}, 0)


def test_no_old_verdict_stands_under_a_new_text(site, visit):
    page = checking(site, visit, KIND)
    verdict = page.locator("#verdict")
    site.faults["/v1/check"] = "hang"
    page.evaluate("window.patience = 2000")
    page.fill("#comment", RUDE)
    assert "flagged" not in verdict.inner_text().lower()
    expect(verdict).to_have_text("Waiting for the server…")
    assert page.is_hidden("#result")
    expect(verdict).to_have_text("The server does not answer.")

    page.evaluate("window.patience = undefined")
    site.faults = {"/v1/model": "fail"}
    page.click("#retry")
    expect(verdict).to_contain_text("status 502")
    site.faults.clear()
    page.click("#retry")
    expect(verdict).to_have_text("Flagged: offensive")


def test_a_model_of_classes_on_both_pages_after_back_and_a_swap(tmp_path, visit):
    model = trained("svm", "classes")
    model.save(live := tmp_path / "live.comity")
    with proxied(tmp_path, "--review", "--model", live) as site:
        page = visit(site)
        page.fill("#comment", KIND)
        expect(page.locator(".score.calm")).to_contain_text("ok")
        page.fill("#comment", RUDE)
        expect(page.locator(".score.harm")).to_contain_text("rude")
        assert page.locator(".score.calm").count() == 0
        page.click("text=OpenAPI")
        page.go_back()
        expect(page.locator("#verdict")).to_have_text("Flagged: rude")
        model.with_rules(thresholds={"question": 0}).save(live)
        expect(page.locator("#verdict")).to_have_text("Flagged: question")

        fill_queue(site, RUDE, KIND)
        page = visit(site, f"review#key={KEY}")
        press(page, "2", "f")
        assert stored(site) == {RUDE: {"rude": 1}, KIND: {"ok": 1}}
        wait_until(lambda: site.upstream.post("/v1/check", json={"text": KIND}).json().get("corrected"), 5)
