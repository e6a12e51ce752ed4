"""Finds the examples of output in a page, and writes the page anew from what their commands print.

An example is a `console` block. Its lines that start with `$ ` are commands. A comment just above
it, such as `<!-- paragraphs 2-3 -->`, keeps only those paragraphs of each command's output.
"""

import re
import shlex

EXAMPLE = re.compile(r"(?ms)^(?:<!-- paragraphs (\d+)-(\d+) -->\n)?```console\n(.*?)^```$")


def rewritten(text, before_each_example, output_of):
    def rewrite(example):
        first, last, body = example.groups()
        before_each_example()
        commands = [line for line in body.splitlines() if line.startswith("$ ")]
        assert commands, f"an example has no command: {body}"
        parts = []
        for command in commands:
            paragraphs = output_of(shlex.split(command[2:])).strip("\n").split("\n\n")
            kept = paragraphs[int(first) - 1 : int(last)] if first else paragraphs
            assert kept, f"{command} has no such paragraphs"
            parts += filter(None, [command, "\n\n".join(kept)])
        opening = example[0][: example.start(3) - example.start()]
        return opening + "\n".join(parts) + "\n```"

    return EXAMPLE.sub(rewrite, text)
