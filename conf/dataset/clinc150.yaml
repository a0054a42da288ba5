hub: clinc/clinc_oos
hub_config: plus
text_column: text
label_column: intent
without_label: oos
ood_test: [clinc150_oos]
