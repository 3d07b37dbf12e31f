"""The review queue: what teaching saves, and how quick it is. `python -m benchmarks.reviewing [SECTION...]`."""

import shutil
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

import comity
from benchmarks.common import COMITY, davidson, main, read, show
from benchmarks.serving import ANALYZE, analyze_bodies, load, serving
from comity.experiment.succession import retrain
from comity.files.formats import ReadOptions
from comity.review.backlog import queue_files
from comity.review.queue import Queue
from comity.review.store import FeedbackStore

KEY = "a-key-for-benchmarks"
DRAWS, POOL, TOXIC_SHARE = 5, 2000, 0.05
PLANS = (("teaching order", 200), ("at random", 200), ("at random", 400), ("at random", 1000))
PRESS = """key => new Promise(resolve => {
  const started = performance.now();
  new MutationObserver((_, observer) => {
    if (document.body.ariaBusy === "true") return;
    observer.disconnect();
    requestAnimationFrame(() => resolve(performance.now() - started));
  }).observe(document.body, { attributes: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def _chatbot() -> pd.DataFrame:
    """Each distinct message to the chatbots, with its raters' majority. The bundled model has not seen them."""
    shares = read("ratings/convabuse_annotations").groupby("user").abusive.mean()
    shares = shares[shares != 0.5]
    return pd.DataFrame({"text": shares.index, "label": (shares > 0.5).to_numpy(np.int64)})


def _taught(model: comity.Model, pool: pd.DataFrame, plan: str, count: int) -> tuple[comity.Model, int]:
    """The model that the page would offer after so many decisions, and how many of those were of toxic texts."""
    truth = dict(zip(pool.text, pool.label.tolist(), strict=True))
    with tempfile.TemporaryDirectory() as folder, FeedbackStore(Path(folder, "feedback.db")) as store:
        pool.to_parquet(file := Path(folder, "pool.parquet"))
        queue_files(queue := Queue(store), model, [str(file)], ["text"], ReadOptions())
        if plan == "at random":
            store.suggest({text: {"toxicity": truth[text]} for text in pool.text[:count]})
        while store.count() < count:
            text = queue.take(model, "moderator", "useful").text
            store.correct(text, {"toxicity": truth[text]})
        data = comity.read_dataset(store.path)
        return retrain(data, model, unlabelled=queue.sample(POOL)).model, data.counts["toxicity"]


def _figures(model: comity.Model, test: pd.DataFrame) -> dict:
    verdicts = model.check_many(test.text, judge=False)
    scores, is_flagged, is_toxic = verdicts.scores[:, 0], np.array(verdicts.flagged, bool), test.label.to_numpy(bool)
    # Precision is that of a community where as few texts are toxic as in the pool.
    weights = np.where(is_toxic, TOXIC_SHARE / is_toxic.mean(), (1 - TOXIC_SHARE) / (1 - is_toxic.mean()))
    return {
        "ROC AUC": roc_auc_score(is_toxic, scores),
        "average precision": average_precision_score(is_toxic, scores, sample_weight=weights),
        "recall": is_flagged[is_toxic].mean(),
        "false alarms": is_flagged[~is_toxic].mean(),
    }


def teaching():
    model, messages, results = comity.load(), _chatbot(), []
    toxic = int(POOL * TOXIC_SHARE)
    for draw in range(DRAWS):
        parts = [
            messages[messages.label == label].sample(size, random_state=draw)
            for label, size in enumerate([POOL - toxic, toxic])
        ]
        pool = pd.concat(parts).sample(frac=1, random_state=draw)
        test = messages.drop(pool.index)
        results.append({"labels": "none", "toxic among them": 0} | _figures(model, test))
        for plan, count in PLANS:
            taught, found = _taught(model, pool, plan, count)
            results.append({"labels": f"{count:,}, {plan}", "toxic among them": found} | _figures(taught, test))
    plans = pd.DataFrame(results).groupby("labels", sort=False)
    table = plans.mean().assign(**{"± of average precision": plans["average precision"].sem()})
    show(
        f"Means of {DRAWS} pools of {POOL:,} messages, tested on the other {len(test):,}",
        table.reset_index().to_dict("records"),
    )


def _round_trips(port: int, order: str) -> list[float]:
    """The page's two requests, without a browser."""
    times, wish = [], {"moderator": "script", "order": order}
    url, headers = f"http://127.0.0.1:{port}/v1/review", {"Authorization": f"Bearer {KEY}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False) as client:
        item = client.post("next", json=wish).json()["item"]
        for _ in range(100):
            started = time.perf_counter()
            client.post("decide", json={"text": item["text"], "labels": {"toxicity": 1}}).raise_for_status()
            item = client.post("next", json=wish).json()["item"]
            times.append(1e3 * (time.perf_counter() - started))
    return times


def million():
    from playwright.sync_api import sync_playwright

    tweets, rows = davidson().text.tolist(), []
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file, feedback, model = (Path(folder, name) for name in ("backlog.parquet", "feedback.db", "live.comity"))
        pd.DataFrame({"text": [f"{tweets[row % len(tweets)]} {row}" for row in range(10**6)]}).to_parquet(file)
        comity.load().save(model)
        started = time.perf_counter()
        command = *COMITY, "review", file, "--feedback", feedback, "--model", model, "--review-key", KEY, "--port"
        with serving(*command) as (port, worker):
            seconds = time.perf_counter() - started
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"http://127.0.0.1:{port}/review#key={KEY}")
            for name, order in (("worst first", "worst"), ("most useful", "useful"), ("ranking anew", "useful")):
                if name == "ranking anew":
                    comity.load(thresholds={"toxicity": 0.8}).save(model)
                    time.sleep(3)
                page.wait_for_selector("body[aria-busy=false]")
                page.click(f"#orders [value={order}]")
                page.wait_for_selector("body[aria-busy=false] #item")
                spent = sum(worker.cpu_times()[:2])
                waits = [page.evaluate(PRESS, "h") for _ in range(100)]
                work = {"server's processor ms": 1e3 * (sum(worker.cpu_times()[:2]) - spent) / len(waits)}
                for place, times in (("in Chromium", waits), ("over HTTP", _round_trips(port, order))):
                    spread = {f"p{share}, ms": np.percentile(times, share) for share in (50, 95, 99)}
                    rows.append({"order": name, "measured": place} | spread | work)
            assert page.inner_text("#waiting") == "999,500 waiting"
        cost = f"{seconds:.0f} s and {feedback.stat().st_size / 2**20:.0f} MB"
        show(f"From a key press to the next text on screen, among a million that took {cost} to queue", rows)


def queuing():
    texts = davidson().text.tolist()
    loads = {
        "comments:analyze": (ANALYZE, analyze_bodies(texts)),
        "/v1/check, with spans": ("/v1/check", [{"text": text} for text in texts]),
        "100 texts: /v1/check": (
            "/v1/check",
            [{"texts": texts[row : row + 100], "explain": False} for row in range(0, len(texts), 100)],
        ),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(*COMITY, "serve", "--feedback", Path(folder, "plain.db"), "--port") as plain,
        serving(*COMITY, "serve", "--feedback", Path(folder, "queue.db"), "--review", "--port") as reviewed,
    ):
        runs = [
            {"route": route, "queues": server is reviewed} | load(server, *case)
            for _ in range(3)
            for route, case in loads.items()
            for server in (plain, reviewed)
        ]
    medians = pd.DataFrame(runs).groupby(["route", "queues"], sort=False).median()
    rates, costs = medians["requests a second"], medians["processor µs each"]
    rows = [
        {
            "route": route,
            "requests a second": rates[route, False],
            "with --review": rates[route, True],
            "share kept": rates[route, True] / rates[route, False],
            "share kept, by processor time": costs[route, False] / costs[route, True],
        }
        for route in loads
    ]
    show("Tweets, most of them flagged; medians of three runs", rows)


if __name__ == "__main__":
    main(teaching, million, queuing)
