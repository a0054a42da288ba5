hub: stanfordnlp/imdb
text_column: text
label_column: label
label_names: [negative, positive]
