homepage: https://github.com/mainlp/xsid
text_column: text
label_column: label
ood_label: oos
ood_test: []
