"""What robustness buys: the plans of a model and of its simpler forms, each judged by the others."""
