"""Random edits of text, for fuzzing parsers."""

PIECES = [*"{}[]:,-'\"\n\t #&*!|>=$().`/\\\0é😀", "{{", "}}", "<<: ", "null", "7", "- ", "---\n"]


def mutate_text(text, random, pieces=()):
    for _ in range(random.randint(1, 3)):
        index = random.randrange(len(text))
        piece = random.choice(["", *PIECES, *pieces])
        text = text[:index] + piece + text[index + random.choice([0, 1, 9]) :]
    return text
