"""The automatic blend, distillation, and the analyses of the networks' paper."""
