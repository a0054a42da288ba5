folder: clinc150
hub: clinc/clinc_oos
hub_config: plus
text_column: text
label_column: intent
only_label: oos
splits: {validation: null}
