"""Plain definitions of MinHash and SimHash, and texts that are nearly alike."""

import hashlib
import random

import numpy as np
import regex

PRIME = 2**61 - 1
WORDS = ["the", "Cat", "ΟΔΟΣ", "İz", "Ⱥb", "数据", "😀", "𠀀", "a,b", "x.", "\n", "", "42", "¿que"]


def near_copies(seed, count=40):
    draw, texts = random.Random(seed), []
    for _ in range(count):
        if texts and draw.random() < 0.6:
            words = draw.choice(texts).split(" ")
            words[draw.randrange(len(words))] = draw.choice(WORDS)
        else:
            words = draw.choices(WORDS, k=draw.choice([0, 2, 5, 6, 30, 90, 200]))
        texts.append(" ".join(words))
    return texts


def tokens(text, tokenization="space", lowercase=True, ignore_pattern=None):
    text = regex.sub(ignore_pattern or "", "", text.lower() if lowercase else text)
    if tokenization == "space":
        return [word for word in text.split(" ") if word], " "
    return (list(text), "") if tokenization == "character" else (regex.split(r"\p{P}", text), " ")


def windows(pieces, joiner, size):
    return [joiner.join(pieces[at : at + size]).encode() for at in range(len(pieces) - size + 1)]


def least_hashes(hashes, pairs):
    wrapped = np.array(hashes, np.uint64)[:, None] * pairs[0] + pairs[1]
    return (wrapped % np.uint64(PRIME)).astype(np.uint32).min(axis=0).tolist()


def sha1_32(shingle):
    return int.from_bytes(hashlib.sha1(shingle).digest()[:4], "little")


def md5_64(shingle):
    return int.from_bytes(hashlib.md5(shingle).digest()[:8], "big")


def simhash(shingles):
    hashes = [md5_64(shingle) for shingle in shingles]
    return sum(1 << bit for bit in range(64) if 2 * sum(h >> bit & 1 for h in hashes) > len(hashes))


def groups(items, linked):
    """For each item, the first one that a chain of links leads to."""
    first = list(range(len(items)))
    for right, item in enumerate(items):
        for left in range(right):
            if first[left] != first[right] and linked(items[left], item):
                low, high = sorted((first[left], first[right]))
                first = [low if group == high else group for group in first]
    return first
