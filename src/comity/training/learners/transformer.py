"""Fine-tunes a pretrained encoder (extra `transformer`)."""

import numpy as np

from comity.errors import SettingsError
from comity.model.scorers.transformer import TransformerScorer, by_length, torch, transformers
from comity.text.tokens import ranges
from comity.training.task import Fit, Learner, Task

_MAX_TRAINING_WINDOWS = 4
_EVIDENCE_WORDS = 3000


def fit(task: Task) -> Fit:
    scorer = pretrained(task)
    fine_tune(scorer, task)
    return Fit(scorer.margins_of(task.strings(task.held_out)), lambda: scorer)


def fine_tune(scorer: TransformerScorer, task: Task) -> None:
    params, random = task.params, np.random.default_rng(task.seed)
    _freeze(scorer.network.encoder, params["frozen_layers"])
    windows = scorer.windows(task.strings(task.train))
    firsts = windows.rows[:-1]
    counts = np.minimum(np.diff(windows.rows), _MAX_TRAINING_WINDOWS)
    sizes = counts * windows.sizes[firsts]
    batches = []
    for _ in range(params["epochs"]):
        epoch = list(by_length(np.lexsort((random.random(len(sizes)), sizes)), sizes, params["batch_tokens"]))
        batches += [epoch[index] for index in random.permutation(len(epoch))]

    optimiser = torch.optim.AdamW(scorer.network.parameters(), params["learning_rate"], fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, len(batches) // 16, len(batches))
    targets, weights = (torch.from_numpy(array).to(scorer.device) for array in (task.targets, task.weights))
    # Batches of short texts hold more of them; one divisor for all keeps every text's say equal.
    divisor = float(task.weights.sum()) * params["epochs"] / len(batches)
    # One pass over the rows cannot overfit them, and dropout costs a fifth of a CPU's time.
    scorer.network.train(params["epochs"] > 1)
    usual, scorer.uses_bfloat16 = scorer.uses_bfloat16, scorer.uses_bfloat16 or params["precision"] == "bfloat16"
    for step, batch in enumerate(batches):
        chosen, rows = ranges(firsts[batch], firsts[batch] + counts[batch])
        margins = scorer.combine(scorer.embed(windows, chosen), rows)
        if task.softmax:
            losses = -targets[batch] * margins.log_softmax(1)
        else:
            losses = torch.nn.functional.binary_cross_entropy_with_logits(margins, targets[batch], reduction="none")
        ((losses * weights[batch]).sum() / divisor).backward()
        torch.nn.utils.clip_grad_norm_(scorer.network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        task.progress("Fine-tuning", step + 1, len(batches))
    scorer.network.eval()
    scorer.uses_bfloat16 = usual


def _freeze(encoder: torch.nn.Module, count: int) -> None:
    """Keep the embeddings and the lowest layers as they are, which spares their backward pass."""
    if count:
        layers = next(part for part in encoder.modules() if isinstance(part, torch.nn.ModuleList))
        encoder.requires_grad_(False)
        layers[count:].requires_grad_(True)


def pretrained(task: Task) -> TransformerScorer:
    torch.manual_seed(task.seed)
    name = task.params["encoder"]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        encoder = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
        splitter = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"Cannot load the encoder {name!r}. Give a Hugging Face name or a folder. {error}"
        ) from None
    corpus = task.texts.corpus(task.tokeniser).take(task.train)
    counts = corpus.word_counts()
    words = corpus.words.take(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _EVIDENCE_WORDS)])
    window = min(task.params["window"], splitter.model_max_length)
    return TransformerScorer(encoder, splitter.backend_tokenizer, task.targets.shape[1], window, words.to_list())


LEARNER = Learner(
    fit,
    params={
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "epochs": 2,
        "learning_rate": 5e-5,
        "batch_tokens": 1024,
        "window": 256,
        "frozen_layers": 0,
        "precision": "auto",
    },
    grid={"learning_rate": [2e-5, 5e-5, 1e-4]},
    uses_features=False,
    fits_once=True,
)
