"""Edits of real texts, for the teacher to label. Near neighbours show where the line runs."""

import random
import re
import unicodedata
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from recipes.corpora import SEEDS, SENTENCE

_WORD = re.compile(r"[A-Za-z][A-Za-z']+")
_AUXILIARY = re.compile(r"\b(is|are|am|was|were|should|would|will|can|do|does|did)(n['’]?t| not)?\b", re.IGNORECASE)
_SUBJECT = re.compile(r"\b(I|we|they) (?=[a-z])", re.IGNORECASE)
_EMOJI = [chr(code) for code in (*range(0x2600, 0x27C0), *range(0x1F300, 0x1FB00)) if unicodedata.name(chr(code), "")]
_IS_EMOJI = frozenset(_EMOJI)
_FORMS = ["adjective", "singular", "plural"]


class Editor:
    """Each method returns a changed text, or None where it does not apply."""

    def __init__(self, texts: list[str], vocabulary: list[str]) -> None:
        self.random, self.vocabulary = random.Random(0), vocabulary
        groups = pd.read_csv(SEEDS / "groups.tsv", sep="\t")
        self.terms = {form: groups[form].dropna().tolist() for form in _FORMS}
        self.form_of = {term.lower(): form for form in reversed(_FORMS) for term in self.terms[form]}
        longest_first = sorted(self.form_of, key=len, reverse=True)
        self.group = re.compile(rf"\b(?:{'|'.join(map(re.escape, longest_first))})\b", re.IGNORECASE)
        self.used_emoji = list(Counter(c for text in texts for c in text if c > "\u25ff" and c in _IS_EMOJI))
        self.emoji_for = defaultdict(list)
        for emoji in self.used_emoji:
            name = unicodedata.name(emoji).lower().replace(" face", "").split()
            if len(name) <= 2:
                self.emoji_for[name[-1]].append(emoji)

    def swap_group(self, text: str) -> str | None:
        if match := self.group.search(text):
            return re.sub(rf"\b{match[0]}\b", self.random.choice(self.terms[self.form_of[match[0].lower()]]), text)
        return None

    def insert_group(self, text: str) -> str | None:
        """Name a group in a text that had none, so that the name alone predicts nothing."""
        if match := re.search(r"\b(people|person|man|woman|guy|girl|friend|kids?|family|dude|men|women)\b", text):
            return f"{text[: match.start()]}{self.random.choice(self.terms['adjective'])} {text[match.start() :]}"
        if match := re.search(r"\b[Tt]hey\b", text):
            return text[: match.start()] + self.random.choice(self.terms["plural"]) + text[match.end() :]
        return None

    def speak_of_group(self, text: str) -> str | None:
        """Put a group where a text has a name or a pronoun."""
        if matches := list(
            re.finditer(
                r"\[NAME\]|\[RELIGION\]|\b(it|this|that|you|them|they|him|her|he|she)\b(?!['’])", text, re.IGNORECASE
            )
        ):
            match = self.random.choice(matches)
            return (
                text[: match.start()] + self.random.choice(self.terms[self.random.choice(_FORMS)]) + text[match.end() :]
            )
        return None

    def negate(self, text: str) -> str | None:
        if matches := list(_AUXILIARY.finditer(text)):
            match = self.random.choice(matches)
            verb = match[1] if match[2] else match[1] + self.random.choice([" not", " not", " never"])
            return text[: match.start()] + verb + text[match.end() :]
        if match := _SUBJECT.search(text):
            return text[: match.end()] + self.random.choice(["don't ", "do not ", "never "]) + text[match.end() :]
        return None

    def window(self, text: str) -> str | None:
        words, size = text.split(), self.random.randint(2, 7)
        start = self.random.randrange(max(len(words) - size, 0) + 1)
        return " ".join(words[start : start + size]) if len(words) > size else None

    def substitute(self, text: str) -> str | None:
        """Put any word of the language into a short text: most are too rare in the corpora to learn."""
        words = [match for match in _WORD.finditer(text) if len(match[0]) > 3]
        if not words or len(text) > 45:
            return None
        match = self.random.choice(words)
        word = self.vocabulary[int(len(self.vocabulary) * self.random.random() ** 2)]
        return text[: match.start()] + word + text[match.end() :]

    def write_with_emoji(self, text: str) -> str | None:
        """Replace a word by an emoji that Unicode names so."""
        if named := [match for match in _WORD.finditer(text) if match[0].lower().rstrip("s") in self.emoji_for]:
            match = self.random.choice(named)
            emoji = self.random.choice(self.emoji_for[match[0].lower().rstrip("s")])
            return text[: match.start()] + emoji + text[match.end() :]
        return None

    def add_emoji(self, text: str) -> str | None:
        if len(text) > 80:
            return None
        return (
            self.write_with_emoji(text) or f"{text} {self.random.choice(self.used_emoji) * self.random.randint(1, 2)}"
        )

    def swap_emoji(self, text: str) -> str | None:
        found = [c for c in text if c in _IS_EMOJI]
        return text.replace(self.random.choice(found), self.random.choice(self.used_emoji)) if found else None

    def many(self, edit, texts: list[str], count: int) -> list[str]:
        edited = (edit(self.random.choice(texts)) for _ in range(12 * count))
        return [text for text, _ in zip(filter(None, edited), range(count), strict=False)]


def vary(corpora: pd.DataFrame, vocabulary: list[str]) -> pd.DataFrame:
    """Every text for the teacher, with the way it was made. Its time goes by length, so they are short."""
    rows = corpora[corpora.split == "train"]
    is_harmful = rows[["toxicity", "identity_attack"]].max(axis=1) >= 0.5

    def texts(sources: str, longest: int = 10**6, among=True) -> list[str]:
        return rows.text[rows.source.str.match(sources) & (rows.text.str.len() < longest) & among].tolist()

    def sentences(texts: list[str]) -> list[str]:
        return [found.strip() for text in texts for found in SENTENCE.findall(text)[:6] if 8 < len(found) < 130]

    editor = Editor(rows.text.tolist(), vocabulary)
    harmful = sentences(texts("wikipedia|toxic_spans", among=is_harmful))
    hard = texts("dynahate|hatemoji|measuring", 90) + texts("seed", 130) * 6
    short = hard + harmful + texts("reddit|paradetox|davidson", 70)
    with_groups = [text for text in short if editor.group.search(text)]
    with_emoji = [text for text in hard if not _IS_EMOJI.isdisjoint(text)]
    seen = Counter(word.lower() for text in rows.text for word in _WORD.findall(text))
    kinds = {
        "word": [
            *editor.form_of,
            *editor.used_emoji,
            *vocabulary[:40_000],
            *(word for word, count in seen.items() if count > 2),
        ],
        "real": texts("dynahate|hatemoji|seed", 170)
        + texts("measuring|reddit", 110)
        + texts("davidson|hatexplain|paradetox", 70),
        "sentence": harmful + sentences(texts("talk_pages")),
    }
    for edit, sources, count in (
        (editor.window, harmful + texts("dynahate|measuring|davidson|seed"), 110_000),
        (editor.substitute, short, 80_000),
        (editor.swap_group, with_groups, 55_000),
        (editor.insert_group, short, 20_000),
        (editor.negate, with_groups + short[::4], 30_000),
        (editor.add_emoji, with_groups + short[::4], 25_000),
        (editor.swap_emoji, with_emoji, 25_000),
    ):
        kinds[edit.__name__] = editor.many(edit, sources, count)
    table = pd.concat([pd.DataFrame({"text": texts, "kind": kind}) for kind, texts in kinds.items()])
    table = table[table.text != ""].drop_duplicates("text").sample(frac=1, random_state=0)
    return table.sort_values("kind", key=lambda kind: kind != "word", kind="stable").reset_index(drop=True)


def doubtful(corpora: pd.DataFrame, varied: pd.DataFrame, editor: Editor, draft) -> pd.DataFrame:
    """Texts, old and new, on which a first student is unsure: a second opinion is worth most there.

    None names a group, since the second teacher takes that for a sign of toxicity.
    """
    rows = corpora[
        (corpora.split == "train") & corpora.source.isin(["wikipedia", "talk_pages", "toxic_spans", "reddit"])
    ]
    sentences = [found.strip() for text in rows.text for found in SENTENCE.findall(text)[:12] if 8 < len(found) < 160]
    known = varied.text[varied.kind.isin(["word", "window", "substitute"])].tolist()
    pool = pd.Series([*sentences, *known, *editor.many(editor.window, sentences, 300_000)]).drop_duplicates()
    scores = draft.score(pool)[:, 0]
    chosen = pool.sample(
        160_000, weights=np.minimum(scores * (1 - scores), 0.08), replace=True, random_state=0
    ).drop_duplicates()
    return pd.DataFrame({"text": [text for text in chosen if not editor.group.search(text)], "kind": "doubtful"})
