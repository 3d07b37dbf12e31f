"""What a model's cleaning makes of a text."""

from comity.experiment.tables import Table
from comity.features.terms import terms_of_tokens
from comity.model.model import Model
from comity.text.packing import character_offsets, pack_one
from comity.wording import counted


def cleaning(model: Model, text: str) -> Table:
    """A row for each token. With lemmas or stop words it has its `term` too, which for a stop word is None."""
    tokens = model.tokeniser(pack_one(text))
    places = character_offsets(text, tokens.byte_ranges).tolist()
    rows = [
        {"start": start, "end": end, "written": text[start:end], "token": token}
        for (start, end), token in zip(places, tokens.words.to_list(), strict=True)
    ]
    vectoriser = getattr(model.scorer, "vectoriser", None)
    if vectoriser and (vectoriser.settings.lemmas or vectoriser.settings.stop_words):
        corpus, sources = terms_of_tokens(tokens, vectoriser.settings)
        places = range(len(rows)) if sources is None else sources.tolist()
        terms = dict(zip(places, corpus.words.take(corpus.ids).to_list(), strict=True))
        rows = [row | {"term": terms.get(place)} for place, row in enumerate(rows)]
    note = "A transformer reads the text as written, in pieces of its own. These tokens serve its explanations."
    return Table(counted(len(rows), "token"), rows, note * (model.scorer.kind == "transformer"))
