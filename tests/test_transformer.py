import numpy as np
import pytest
from conftest import LABELS, TEXTS
from sklearn.metrics import roc_auc_score

import comity

pytest.importorskip("transformers", reason="the transformer extra is not installed")
torch = pytest.importorskip("torch", reason="the transformer extra is not installed")


@pytest.fixture(scope="module")
def tuned():
    torch.set_num_threads(1)
    params = {"epochs": 3, "batch_tokens": 192, "window": 48, "learning_rate": 1e-4}
    return comity.TextClassifier("transformer", params=params).fit(TEXTS[::4], LABELS[::4]).model_


def test_it_learns_saves_and_loads(tuned, tmp_path):
    texts = TEXTS[1::4]
    assert roc_auc_score(LABELS[1::4], tuned.score(texts)[:, 1]) > 0.9
    tuned.save(tmp_path / "m.comity")
    np.testing.assert_array_equal(comity.load(tmp_path / "m.comity").score(texts), tuned.score(texts))
    assert np.isfinite(tuned.score(["", "\ud83d", "🙂"])).all()


def test_a_long_text_is_read_in_windows(tuned):
    polite = "Thanks for the detailed answer, it helped a lot. " * 20
    calm, rude = tuned.score([polite, polite + "You are a stupid, worthless idiot and nobody wants you here."])[:, 1]
    assert rude > calm + 0.01


def test_it_explains(tuned):
    text = "The bus leaves at noon, you idiot"
    heaviest = max(tuned.explain(text, "rude").words, key=lambda word: word.weight)
    assert text[heaviest.start : heaviest.end] == "idiot"


def test_an_unknown_encoder_is_named(tmp_path):
    with pytest.raises(comity.SettingsError, match="Cannot load the encoder"):
        comity.TextClassifier("transformer", params={"encoder": tmp_path}).fit(TEXTS, LABELS)


@pytest.mark.parametrize(("architecture", "longest"), [("bert", 40), ("roberta", 38)])
def test_windows_cover_a_text_within_the_encoders_positions(architecture, longest):
    import tokenizers
    import transformers

    from comity.model.scorers.transformer import TransformerScorer

    vocabulary = {word: number for number, word in enumerate(["<", "_", ">", "a", *map(str, range(300))])}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "a"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    splitter.post_processor = tokenizers.processors.BertProcessing((">", 2), ("<", 0))
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.AutoConfig.for_model(architecture, vocab_size=304, max_position_embeddings=40, **sizes)
    scorer = TransformerScorer(transformers.AutoModel.from_config(config), splitter, 1, 256, [])
    texts = [" ".join(map(str, range(size))) for size in range(0, 300, 7)]
    for text in texts:
        windows = scorer.windows([text])
        assert set(windows.ids) == {0, 2, *(vocabulary[word] for word in text.split())}
    assert windows.sizes.max() == longest
    assert np.isfinite(scorer.margins_of(texts[-1:])).all()
