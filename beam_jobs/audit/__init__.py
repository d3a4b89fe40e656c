"""`shardwright audit`: embeds a built dataset, and finds its copies, wrong labels and outliers."""
