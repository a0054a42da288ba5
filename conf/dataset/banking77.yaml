hub: legacy-datasets/banking77
text_column: text
label_column: label
