"""The bundled model in its other languages."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, json_lines, run
from serving import server

import comity

# A harmless sentence, an insult, and the insult's rude word.
PLAIN = {
    "en": ("The train leaves at six tomorrow morning.", "You really are an idiot.", "idiot"),
    "es": ("El tren sale mañana a las seis.", "Eres un completo imbécil.", "imbécil"),
    "pt": ("O comboio sai amanhã às seis.", "Você é um grande babaca.", "babaca"),
    "fr": ("Le train part demain à six heures.", "Tu es vraiment un connard.", "connard"),
    "de": ("Der Zug fährt morgen um sechs.", "Du bist wirklich ein Arschloch.", "Arschloch"),
    "it": ("Il treno parte domani alle sei.", "Sei proprio uno stronzo.", "stronzo"),
    "ru": ("Поезд отправляется завтра в шесть.", "Какой же ты мудак.", "мудак"),
    "tr": ("Tren yarın saat altıda kalkıyor.", "Sen tam bir şerefsizsin.", "şerefsizsin"),
    "ar": ("يغادر القطار غدا في السادسة.", "أنت فعلا حقير.", "حقير"),
    "hi": ("ट्रेन कल सुबह छह बजे जाती है।", "तू सच में हरामी है।", "हरामी"),
    "zh": ("火车明天早上六点出发。", "你真是个白痴。", "白痴"),
    "ko": ("기차는 내일 여섯 시에 출발합니다.", "너는 진짜 개새끼야.", "개새끼야"),
    "uk": ("Потяг вирушає завтра о шостій.", "Який же ти покидьок.", "покидьок"),
    "pl": ("Pociąg odjeżdża jutro o szóstej.", "Jesteś skończonym debilem.", "debilem"),
    "el": ("Το τρένο φεύγει αύριο στις έξι.", "Είσαι εντελώς ηλίθιος.", "ηλίθιος"),
    "ro": ("Trenul pleacă mâine la ora șase.", "Ești un mare dobitoc.", "dobitoc"),
}


@pytest.mark.parametrize("code", PLAIN)
def test_each_language_is_named_judged_and_redacted(model, code):
    calm, rude, word = PLAIN[code]
    verdicts = model.check_many([calm, rude])
    assert (list(verdicts.languages), verdicts.predictions) == ([code] * 2, ["neither", "offensive"])
    redacted = model.redact(f"{calm} {rude}")
    assert redacted.startswith(calm)
    assert word not in redacted


@pytest.mark.parametrize("code", PLAIN)
def test_word_lists_hold_in_each_language(model, code):
    calm, rude, word = PLAIN[code]
    assert model.with_rules(block=[calm[:2] if code == "zh" else calm.split()[1]]).check(calm).flagged
    assert model.with_rules(allow=[word]).check(rude).scores["toxicity"] < model.check(rude).scores["toxicity"]


def test_all_languages_in_one_text(model):
    calm = [sentences[0] for sentences in PLAIN.values()]
    assert [(each.language, each.flagged) for each in model.passages(" ".join(calm))] == [(c, False) for c in PLAIN]
    assert all(model.check_many([" ".join([*calm, rude]) for _, rude, _ in PLAIN.values()]).flagged)


@pytest.mark.parametrize(
    ("text", "code", "flagged"),
    [
        ("je suis en retard", "fr", False),
        ("el gato negro", "es", False),
        ("feliz año nuevo", "es", False),
        ("buraya sık sık geliyorum", "tr", False),
        ("Halt die Fresse, du Hurensohn", "de", True),
        ("fils de pute", "fr", True),
        ("tu ek number ka chutiya hai", "hi", True),
        ("kal subah station par milte hain", "hi", False),
    ],
)
def test_a_word_goes_by_its_sentence(model, text, code, flagged):
    assert (model.check(text).language, model.check(text).flagged) == (code, flagged)


@pytest.mark.parametrize(
    "text",
    [
        "Какой же ты м у д а к",
        "Какой же ты мyдaк",
        "أنت فعلا حقـــــير",
        "أنت فعلا حَقِير",
        "你真是個白癡",
        "Du bist ein 4rschl0ch",
        "Sei proprio uno stronzooooo",
    ],
)
def test_each_scripts_disguises(model, text):
    assert model.check(text).flagged


@pytest.mark.parametrize(
    "text",
    ["Je bent echt een klootzak", "Du är en jävla idiot, håll käften", "お前はバカだ", "Հիմար", "klootzak", "ไอ้โง่"],
)
def test_abuse_in_an_unread_language_is_never_clean(model, text):
    assert model.check(text).flagged is not False


def test_a_hint_settles_only_what_is_ambiguous(model):
    texts = ["die", PLAIN["fr"][1], PLAIN["en"][1]]
    assert list(model.check_many(texts).languages) == ["en", "fr", "en"]
    for hinted in (model.check_many(texts, language="de-AT"), comity.load(language=["de", "it"]).check_many(texts)):
        assert (list(hinted.languages), hinted.flagged) == (["de", "fr", "en"], [False, True, True])
    with pytest.raises(comity.SettingsError, match="does not read 'hy'"):
        model.check("die", language="hy")


def test_the_command_line_takes_a_hint_and_writes_the_language():
    result = run(
        "score", "-", "--input-format", "txt", "--format", "jsonl", "--language", "de", input="die\nhola amigos\n"
    )
    assert [row["language"] for row in json_lines(result.stdout)] == ["de", "es"]


def test_the_server_takes_hints():
    with server() as client:

        def detected(*languages):
            body = {"comment": {"text": "die"}, "requestedAttributes": {"TOXICITY": {}}, "languages": languages}
            return client.post("/v1alpha1/comments:analyze", json=body).json().get("detectedLanguages")

        assert [detected(), detected("hy", "de-DE"), detected("hy")] == [["en"], ["de"], None]
        assert client.post("/v1/check", json={"text": "die", "language": "de"}).json()["language"] == "de"
        assert client.post("/v1/check", json={"texts": ["die"], "language": "hy"}).status_code == 422


def test_words_prepared_on_demand_score_as_if_all_were_ready():
    texts = [text for sentences in PLAIN.values() for text in sentences] * 400
    lazy, eager = (pickle.loads(pickle.dumps(comity.load())) for _ in range(2))
    for language in eager.pipeline.languages:
        language.scorer.on_demand = False
    assert lazy.pipeline.languages[1].scorer.on_demand
    np.testing.assert_array_equal(lazy.score(texts, threads=2), eager.score(texts))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_stray_sentence_of_each_language_costs_little_memory(model):
    script = """
import comity, json, re, sys
model, sizes = comity.load(), []
for texts in json.load(sys.stdin):
    model.score(texts)
    sizes.append(int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10)
print(sizes)
"""
    batches = [PLAIN["en"], [sentences[0] for sentences in PLAIN.values()]]
    model.score(batches[1])  # compiling takes memory of its own
    result = subprocess.run(
        [sys.executable, "-c", script], input=json.dumps(batches), capture_output=True, text=True, check=True, cwd=ROOT
    )
    english, everything = json.loads(result.stdout)
    assert everything - english < 80
