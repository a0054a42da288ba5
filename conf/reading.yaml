# How users' files are read. A column that is unset is found by its name.
text_column: null
translation_column: null
encoding: utf-8-sig
separator: null
