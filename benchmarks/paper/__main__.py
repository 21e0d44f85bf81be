"""Redo the LightGBM paper's experiments. A stopped run goes on where it was.

python -m benchmarks.paper [PART ...] [--repeats N] [--fresh]

Parts: ladder sparse goss sampling gamma conflicts ranking losses
"""

from benchmarks.harness import run_reports
from benchmarks.paper.conflicts import report_conflicts, report_gamma
from benchmarks.paper.ladder import report_ladder, report_sparse
from benchmarks.paper.losses import report_losses
from benchmarks.paper.ranking import report_ranking
from benchmarks.paper.sampling import report_goss, report_sampling

REPORTS = (
    report_ladder,
    report_sparse,
    report_goss,
    report_sampling,
    report_gamma,
    report_conflicts,
    report_ranking,
    report_losses,
)

if __name__ == "__main__":
    run_reports("paper", __doc__, REPORTS)
