"""Other frameworks' files, read as data.

`files` picks a reader, which turns a file into `parts.Contents`. `arrange` orders the parts where the file does not,
`wiring` joins them, `plan` says what goes in and comes out, and `importer` makes the model. Every choice on the way
goes through a `ledger.Ledger`, which asks what the file leaves open; `search` answers that from the owner's examples.
"""
