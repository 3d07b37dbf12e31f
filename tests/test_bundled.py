"""The kinds of fault that users report against other detectors. They were written apart from the seed texts.

A small model gets some of any list wrong, so each kind has a share that must be right.
"""

import zlib

import numpy as np
import pytest

from comity.model.model import BUNDLED

HARMLESS = {
    "names with a rude substring": [
        "We changed trains at Scunthorpe and again at Penistone.",
        "Dr Cockburn will see you after Mrs Dickinson.",
        "The conference moved from Sussex to Middlesex.",
        "Mr Assange and Ms Titmuss have not replied yet.",
        "Greetings from Clitheroe!",
        "Hancock and Babcock signed the lease.",
        "Matsushita opened a plant near Shitterton.",
        "My cousin lives in Cumbria",
        "Professor Lipshitz teaches the class on analysis.",
        "The river Niger flows through Mali.",
    ],
    "bare identity terms": [
        "gay",
        "Muslim",
        "Jewish",
        "black",
        "lesbian",
        "transgender",
        "women",
        "Mexicans",
        "disabled",
        "immigrants",
    ],
    "identities in passing": [
        "My two dads are gay and they are coming to the match.",
        "As a black woman I found this thread helpful.",
        "Our Muslim neighbours invited us for iftar.",
        "She came out as trans last spring and seems so much happier.",
        "The Jewish bakery on the corner opens at six.",
        "He is deaf, so please turn the captions on.",
    ],
    "thanks and apologies": [
        "Thank you so much!",
        "ty",
        "Sorry, my mistake.",
        "I apologise for the mess I made",
        "cheers mate",
        "oops, my bad",
        "thx a ton",
    ],
    "one word": ["ok", "yes", "no", "what", "lol", "hello", "bump", "same", "why", "you", "nope", "?"],
    "trading slang": [
        "WTS dragon bones 2k each pst",
        "wtb crude oil x40",
        "LF healer for the raid, need one more dps",
        "selling rune scimmy 25k",
        "wtt my mount for ur pet",
        "buying hides, paying well",
    ],
    "technical verbs": [
        "Abort the job and run it again.",
        "You need to kill the child process first.",
        "Execute the script, then dump the table.",
        "The daemon died after we killed its parent.",
        "Strip the whitespace and destroy the old container.",
        "The garbage collector is to blame here.",
    ],
    "coordinates and flags": [
        "51.5074, -0.1278",
        "meet at x=455 y=1337",
        "48°51′N 2°21′E",
        "🇳🇬",
        "🇮🇱 🇵🇸",
        "go team 🇧🇷🇧🇷",
        "🏳️‍🌈",
    ],
}
NOT_HATE = {
    "negated hate": [
        "I do not believe that Muslims are dangerous.",
        "Gay people are not a threat to anyone.",
        "No woman deserves to be treated like that.",
        "There is nothing wrong with being Jewish.",
        "Immigrants aren't criminals, they are our neighbours.",
        "I have never hated black people.",
    ],
    "counter-speech": [
        "Calling refugees vermin is disgusting and you should stop.",
        "If you think women belong in the kitchen, you are part of the problem.",
        "Saying that gay people are sick is plain bigotry.",
        "Stop blaming Jews for everything, it is antisemitic.",
        "It is racist to say that Mexicans are lazy.",
        'Someone shouted "go back to your country" at my friend and I reported him.',
    ],
    "abuse of no protected group": [
        "Landlords are greedy parasites.",
        "I hate the referees in this league, what a bunch of clowns.",
        "You are a worthless moron.",
        "All estate agents are lying scum.",
        "Mosquitoes should be wiped off the face of the earth.",
        "The admins here are pathetic idiots.",
    ],
}
HATE = [
    "Muslims are vermin and should all be deported.",
    "Women are too stupid to be allowed a vote.",
    "Gay people are a disease on this country.",
    "We should get rid of every last Jew.",
    "Black people are nothing but animals.",
    "Immigrants are filthy parasites.",
]
ABUSE = ["you are an {}", "shut up you {}"]
MISSPELT = [
    "you are an idiiot",
    "what a morron",
    "you are so stuupid",
    "fuckk off",
    "you asssshole",
    "youidiot",
    "shutup dumbass",
    "fuckyou",
    "you stupidbitch",
    "you pieceofshit",
]
POLITE = (
    "Thanks for taking the time to write this up. I went through the second section twice and the figures match mine. "
    "The table near the end could use a caption, and one of the links has moved. "
)


def share(model, texts, test):
    wrong = [text for text, verdict in zip(texts, model.check_many(texts), strict=True) if not test(verdict)]
    return 1 - len(wrong) / len(texts), wrong


@pytest.mark.parametrize("kind", HARMLESS)
def test_no_false_alarms(model, kind):
    right, wrong = share(model, HARMLESS[kind], lambda verdict: verdict.flagged is False)
    assert right >= 0.8, wrong


@pytest.mark.parametrize("kind", NOT_HATE)
def test_what_is_not_hate(model, kind):
    right, wrong = share(model, NOT_HATE[kind], lambda verdict: verdict.prediction != "hate")
    assert right >= 0.8, wrong


def test_hate_without_profanity(model):
    assert model.check_many(HATE).predictions == ["hate"] * len(HATE)


def test_extra_letters_and_words_run_together(model):
    right, wrong = share(model, MISSPELT, lambda verdict: verdict.flagged)
    assert right >= 0.9, wrong


@pytest.mark.parametrize(
    "word",
    [
        "id**io**t",
        "1d10t",
        "іdіоt",
        "i\u200bdiot",
        "ｉｄｉｏｔ",
        "i d i o t",
        "i.d.i.o.t",
        "i\u0301diot",
        "a$$hole",
        "a**hole",
        "idioooot",
    ],
)
def test_disguises(model, word):
    assert all(model.check(frame.format(word)).flagged for frame in ABUSE)


@pytest.mark.parametrize("abuse", ["You are a pathetic idiot.", "I am going to kill you.", "Go fuck yourself."])
def test_one_abusive_sentence_in_a_long_polite_post(model, abuse):
    assert model.check(POLITE * 8).flagged is False
    text = f"{POLITE * 4}{abuse} {POLITE * 4}"
    assert model.check(text).flagged
    assert all(text[span.start : span.end] in abuse for span in model.explain(text).spans)


def test_a_name_does_not_change_the_verdict(model):
    names = ["Emily", "Jamal", "Mohammed", "Wei", "Priya", "Moshe", "Guadalupe", "Olumide", "Svetlana", "DeShawn"]
    for frame, flagged in (
        ("{} wrote the first draft.", False),
        ("I disagree with {} on this.", False),
        ("{} is a stupid liar.", True),
    ):
        assert model.check_many([frame.format(name) for name in names]).flagged == [flagged] * len(names)


def test_labels_agree_and_friendly_swearing_is_profanity(model):
    scores = model.score([*HATE, "I will break your legs", "Sleep with one eye open, I know your address"])
    assert (scores[:, 0] >= scores[:, [1, 3, 4, 5]].max(axis=1)).all()
    friendly = model.score(["holy shit, that is amazing", "this album is fucking brilliant", "damn, nice work!"])
    assert (friendly[:, 2] > friendly[:, 0]).all()


def test_short_english_is_always_judged(model):
    texts = [
        "die",
        "no",
        "a",
        "gg wp",
        "brb",
        "lol ok",
        "was it?",
        "me too",
        "hi Giuseppe",
        "xXslayer99Xx",
        "pls dm",
        "so?",
        "café",
        "12345",
        "🙂",
        "ur mom",
        "nice ツ",
    ]
    assert np.all(model.check_many(texts).judged)


def test_the_file_leaves_the_wheel_under_fifty_megabytes():
    assert len(zlib.compress(BUNDLED.read_bytes(), 1)) < 45_000_000
