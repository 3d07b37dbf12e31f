"""A small language model, tuned on the corpora, that writes more text like them for the teacher to label."""

import html
import re

import numpy as np
import pandas as pd
import torch
import transformers

from comity.scorers.transformer import by_length

# Share of the written texts, by source. Hard cases get the most.
SHARES = {
    "dynahate": 0.36,
    "hatemoji": 0.08,
    "measuring_hate_speech": 0.07,
    "wikipedia": 0.12,
    "toxic_spans": 0.07,
    "reddit": 0.06,
    "talk_pages": 0.02,
    "davidson": 0.02,
    "paradetox": 0.03,
    "seed": 0.17,
}
_REPEATS = {"seed": 3, "hatemoji": 2, "dynahate": 2}
_MAX_TOKENS = 56


def _prompts(rows: pd.DataFrame) -> pd.Series:
    """A prompt for each source and side of its label."""
    is_harmful = rows[["toxicity", "identity_attack"]].max(axis=1) >= 0.5
    return rows.source.str.replace("seed ", "").str[:12] + np.where(is_harmful, " bad:", " fine:")


def write(corpora: pd.DataFrame, name: str, count: int, progress) -> list[str]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    rows = corpora[corpora.split == "train"].assign(family=lambda rows: rows.source.str.split().str[0])
    rows = rows[rows.family.isin(list(SHARES))].assign(prompt=_prompts)
    splitter = transformers.AutoTokenizer.from_pretrained(name)
    splitter.pad_token = splitter.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
    _tune(model, splitter, rows.loc[rows.index.repeat(rows.family.map(_REPEATS).fillna(1))], progress)
    model = model.to(torch.bfloat16 if device == "cuda" else torch.float32).eval()

    written: list[str] = []
    for family, share in SHARES.items():
        prompts = rows.prompt[rows.family == family].unique()
        for prompt in prompts:
            wanted = int(count * share / len(prompts))
            for done in range(0, wanted, 16384):
                ids = torch.tensor(splitter(prompt).input_ids, device=device).repeat(
                    min(wanted - done, 16384), 1
                )
                written += splitter.backend_tokenizer.decode_batch(_sample(model, ids, splitter.eos_token_id))
                progress("Writing", len(written), count)
    return [text.strip() for text in written if "\ufffd" not in text]


def _tune(model, splitter, rows: pd.DataFrame, progress) -> None:
    texts = [re.sub(r"\s+", " ", html.unescape(text[:400])).strip() for text in rows.text]
    lines = [f"{prompt} {text}{splitter.eos_token}" for prompt, text in zip(rows.prompt, texts, strict=True)]
    ids = [
        encoding.ids[: _MAX_TOKENS + 8] for encoding in splitter.backend_tokenizer.encode_batch_fast(lines)
    ]
    sizes, random = np.array([len(line) for line in ids]), np.random.default_rng(0)
    batches = list(
        by_length(
            np.lexsort((random.random(len(sizes)), sizes)),
            sizes,
            16384 if model.device.type == "cuda" else 512,
        )
    )
    optimiser = torch.optim.AdamW(model.parameters(), 6e-4, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, len(batches) // 20, len(batches))
    model.train()
    for step, index in enumerate(random.permutation(len(batches))):
        width = sizes[batches[index]].max()
        labels = torch.tensor(
            [ids[row] + [-100] * (width - sizes[row]) for row in batches[index]], device=model.device
        )
        with torch.autocast("cuda", torch.bfloat16, enabled=model.device.type == "cuda"):
            model(input_ids=labels.clamp(min=0), labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        progress("Tuning the writer", step + 1, len(batches))


@torch.inference_mode()
def _sample(model, ids, end: int) -> list[list[int]]:
    """Continue each prompt. Finished rows leave the batch, which `generate` would carry to the last step."""
    written = torch.full((len(ids), _MAX_TOKENS), end, device=ids.device)
    active, cache = torch.arange(len(ids), device=ids.device), None
    is_done = torch.zeros(len(ids), dtype=torch.bool, device=ids.device)
    for step in range(_MAX_TOKENS):
        output = model(input_ids=ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
        cache, logits = output.past_key_values, output.logits[:, -1]
        chosen = torch.multinomial(torch.softmax(logits / 0.85, -1, dtype=torch.float32), 1)[
            :, 0
        ].masked_fill(is_done, end)
        written[active, step], is_done = chosen, chosen == end
        if step % 4 == 3:
            going = (~is_done).nonzero()[:, 0]
            if not len(going):
                break
            cache.batch_select_indices(going)
            active, chosen, is_done = active[going], chosen[going], is_done[going]
        ids = chosen[:, None]
    return written.tolist()
