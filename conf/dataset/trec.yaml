hub: SetFit/TREC-QC
text_column: text
label_column: label_coarse
