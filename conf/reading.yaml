# How users' files are read. A column that is unset is found by its name.
text_column: null
translation_column: null
vector_column: null  # a column of embeddings, read in place of texts; no backbone then runs
encoding: utf-8-sig
separator: null
header: null  # false: the first row is data, and the columns are column_1, column_2, ...
text_per: null  # line or file: what one text of a .txt file is
