homepage: https://github.com/thuiar/TEXTOIR
text_column: text
label_column: label
