homepage: https://github.com/hellohaptik/HINT3
text_column: text
label_column: label
ood_label: oos
ood_test: []
