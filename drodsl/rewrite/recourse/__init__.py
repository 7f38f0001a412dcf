"""Two-stage models: rewritten as one-stage models, whose answers are then put in the terms of both stages."""
