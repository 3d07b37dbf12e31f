"""Changes to a text that leave its labels as they are. The tokeniser undoes many disguises; these remain."""

import random
import re

_WORD = re.compile(r"[A-Za-z]{3,}")
_LEET = dict(zip("aeiostl", ["4@", "3", "1!", "0", "5$", "7", "1"], strict=True))
_CYRILLIC = str.maketrans("aceiopsxy", "асеіорѕху")
_SOUNDS = (
    ("ck", "k"),
    ("ck", "cc"),
    ("ck", "q"),
    ("s", "z"),
    ("f", "ph"),
    ("i", "y"),
    ("u", "v"),
    ("er", "a"),
    ("ing", "in"),
)


class Disguiser:
    def __init__(self, rude: set[str]) -> None:
        self.rude, self.random = rude, random.Random(1)

    def disguise(self, text: str) -> str:
        """Hide the rude words. Other words get the same treatment, or any odd spelling would look rude."""
        words = list(_WORD.finditer(text))
        chosen = [word for word in words if word[0].lower() in self.rude]
        if words and (not chosen or self.random.random() < 0.3):
            chosen.append(self.random.choice(words))
        for word in sorted({word.start(): word for word in chosen}.values(), key=lambda word: -word.start()):
            before, after = text[: word.start()], text[word.end() :]
            if self.random.random() < 0.12:  # run together with a neighbour
                before, after = (
                    (before.rstrip(" "), after) if self.random.random() < 0.5 else (before, after.lstrip(" "))
                )
                text = before + word[0] + after
            else:
                text = before + self._spelling(word[0].lower()) + after
        return text

    def _spelling(self, word: str) -> str:
        pick = self.random
        inner = pick.randrange(1, len(word))
        match pick.randrange(13 if word in self.rude else 10):
            case 0:
                return word[:inner] + word[inner - 1 :]
            case 1:
                return word + pick.choice([word[-1], word[-1] * 3, pick.choice("abcdefghijklmnopqrstuvwxyz")])
            case 2:
                return word[:inner] + word[inner] * 3 + word[inner:]
            case 3:
                return "".join(pick.choice(_LEET[c]) if c in _LEET and pick.random() < 0.6 else c for c in word)
            case 4:
                return "".join(_LEET[c][0] if c in "aeios" else c for c in word)
            case 5:
                return " ".join(word)
            case 6 if len(word) > 4:
                return word[:inner] + pick.choice("abcdefghijklmnopqrstuvwxyz") + word[inner:]
            case 7 if len(word) > 4 and inner < len(word) - 1:
                return word[:inner] + word[inner + 1] + word[inner] + word[inner + 2 :]
            case 8 if len(word) > 4:
                return word[:inner] + word[inner + 1 :]
            case 9:
                return word.translate(_CYRILLIC)
            case 10:
                return re.sub("(?<=.)[aeiou]", "*", word, count=pick.randint(1, 2))
            case 11 if len(word) > 3:
                return word[0] + "*" * (len(word) - 2) + pick.choice([word[-1], word[-1], "*"])
        sounds = [pair for pair in _SOUNDS if pair[0] in word]
        return word.replace(*pick.choice(sounds), 1) if sounds else word + word[-1]
