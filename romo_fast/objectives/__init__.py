"""From the outcomes' predictions to one number that a search can climb.

`aims` turns a goal into a predictor of its merit. `cautious` and `fronts` make objectives of those,
and `charges` has what any objective may have to pay. `batches` picks a set of trials.
"""
