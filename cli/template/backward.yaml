# Gradients that are written out. An op with `backward: auto` needs no entry.
