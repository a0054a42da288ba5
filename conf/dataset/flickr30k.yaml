hub: bentrevett/multi30k
text_column: en
splits: {validation: null}
