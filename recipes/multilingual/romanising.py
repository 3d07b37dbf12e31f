"""Hindi in Latin letters, as people type it: by ear, and in more than one way."""

import random
import re

_ONSETS = "k kh g gh n ch ch,chh j,j,z jh n t th d dh n t th d dh n p ph,f b bh m y r l v,w sh sh s h"
_SOUNDS = "a,a,aa i i,i,ee u u,u,oo ri e ai,ai,e o au,o o"
_CONSONANTS = dict(zip("कखगघङचछजझञटठडढणतथदधनपफबभमयरलवशषसह", _ONSETS.split(), strict=True))
_VOWELS = dict(zip("आइईउऊऋएऐओऔऑ", _SOUNDS.split(), strict=True)) | {"अ": "a"}
_SIGNS = dict(zip("ािीुूृेैोौॉ", _SOUNDS.split(), strict=True))
_SPELLINGS = {letter: ways.split(",") for letter, ways in (_CONSONANTS | _VOWELS | _SIGNS).items()}
_SPELLINGS |= {"ं": ["n"], "ँ": ["n"], "्": [""], "़": [""], "ः": ["h"], "।": ["."]}
_C, _V = f"[{''.join(_CONSONANTS)}]", f"[अ{''.join(_SIGNS | _VOWELS)}]"
_INHERENT = re.compile(f"(?<={_C})(?={_C}|[ंँ{''.join(_VOWELS)}])")
# Read backwards: the vowel that a consonant carries is silent between two sounded ones.
_SILENT = re.compile(f"({_V}{_C})अ(?={_C}[ंँ]?{_V})")
_FINAL_NASAL = re.compile("[ंँ](?![ऀ-ॣ])")


def romanised(text: str, pick: random.Random) -> str:
    text = _FINAL_NASAL.sub(lambda _: pick.choice(["ं", ""]), text.replace("़", ""))
    sounded = _SILENT.sub(r"\1", _INHERENT.sub("अ", text)[::-1])[::-1]
    return "".join([pick.choice(_SPELLINGS[letter]) if letter in _SPELLINGS else letter for letter in sounded])
