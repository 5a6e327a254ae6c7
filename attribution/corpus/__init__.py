"""Users' files, read into documents and reports.

`sources` finds the files, `containers` cuts each into rows, and `records` reads a row into a document.
`reading`, `report` and `prompts` run those steps for a corpus, a behaviour report and a list of prompts.
"""
