"""Training, scoring, sweeps over the paper's tables, and the report."""
