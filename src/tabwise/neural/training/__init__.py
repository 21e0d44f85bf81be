"""The training of a network, in the order of a fit.

- `datasets` holds rows out.
- `initialization` makes the untrained model, with `text_scores` for any text and `forecasting`
  for a time column.
- `loop` repeats one of the `iterations`, an epoch or a stage, whose updates are the `optimizer`'s.
  `averaging` keeps the mean of the recent weights, `history` knows the best iteration so far,
  `stopping` says when to end, and `checkpoint` lets a killed fit go on.
- `refit` trains a small table's network again, on all rows.
- `unknown_levels` teaches the trained network what to read for a new level.
- `reliance` warns if it leans on a date.
"""
