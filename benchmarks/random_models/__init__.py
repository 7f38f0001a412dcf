"""Random models, each solved by drodsl and by a program written by hand.

`sketch` writes one model both ways, `reference` solves the program, and `verdict` compares the answers.
The other modules are the families of models and their parts. Only `verdict` imports drodsl.
"""
