"""Word vectors from the input embedding matrices of language models, which are never run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from tocsin.filtering.cnn_weights import Floats
from tocsin.filtering.training import teacher_encoder
from tocsin.filtering.training.teacher_encoder import TEACHER_DIMENSIONS, download_model_file
from tocsin.filtering.training.word_embeddings import load_file_embeddings, reduce_dimensions
from tocsin.filtering.vocabulary import SPECIAL_TOKENS, Vocabulary

# A model's id, its revision, its embedding tensor, and the prefix that its tokenizer expects.
ModelSpec = tuple[str, str, str, str]
_TENSOR = "roberta.embeddings.word_embeddings.weight"
ROBERTA = ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b", _TENSOR, " ")
XLM_R = ("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089", _TENSOR, "")
FLAN_T5 = ("google/flan-t5-base", "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2", "shared.weight", "")
_WORD_LEVEL_WEIGHT = 1.5  # A language model has only subword vectors for a rare word.


def build_blended_embeddings(
    vocabulary: Vocabulary, models: Sequence[ModelSpec], size: int, paths: Sequence[Path] = ()
) -> Floats:
    """Return `size` principal components of the vectors from the teacher, `models` and `paths`."""
    first_word = len(SPECIAL_TOKENS)
    words = vocabulary.spellings[first_word:]
    sources = [load_file_embeddings(path, vocabulary, seed=0)[first_word:] for path in paths]
    sources.insert(0, teacher_encoder.TeacherEncoder().embed_texts(words))
    parts = [_WORD_LEVEL_WEIGHT * reduce_dimensions(x, TEACHER_DIMENSIONS) for x in sources]
    parts += [reduce_dimensions(_embed_words(words, *spec), TEACHER_DIMENSIONS) for spec in models]
    return reduce_dimensions(np.hstack(parts)[first_word:], size)


def _embed_words(words: list[str], model: str, revision: str, tensor: str, prefix: str) -> Floats:
    """Return the mean of the subword vectors of each of `words`."""
    weights_path = download_model_file("model.safetensors", model, revision)
    tokenizer_path = download_model_file("tokenizer.json", model, revision)
    matrix = safe_open(weights_path, "np").get_tensor(tensor)
    tokenizer = Tokenizer.from_file(tokenizer_path).compile()
    rows = (list(tokenizer.encode(prefix + word, add_special_tokens=False).ids) for word in words)
    return np.array([matrix[ids or [0]].mean(axis=0) for ids in rows])
