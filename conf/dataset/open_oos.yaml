homepage: https://github.com/thuiar/TEXTOIR
text_column: text
label_column: label
ood_label: oos
ood_test: []
