"""From CSV files to a report, in the folder loans-example. The applicants are generated."""

from pathlib import Path

import pandas as pd

import fastfair as ff

folder = Path("loans-example")
folder.mkdir(exist_ok=True)
made_up = ff.datasets.synthetic(1000, num_features=4)
applicants = pd.DataFrame(made_up.x.numpy(), columns=["rent", "income", "savings", "debt"])
applicants["region"] = [("north", "south")[group] for group in made_up.group]
applicants["decision"] = [("refused", "approved")[label] for label in made_up.y]
applicants.to_csv(folder / "nodes.csv", index_label="applicant")
pd.DataFrame(made_up.edge_index.T.numpy(), columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)

# With your own files, start here.
data = ff.datasets.read(
    folder / "nodes.csv", folder / "edges.csv", id="applicant", label="decision", positive="approved", group="region"
)
plain, fair = ff.Vanilla(epochs=1000).fit(data), ff.GUIDE(epochs=1000).fit(data)
before, after = ff.audit(plain.predict(data), data), ff.audit(fair.predict(data), data)
after.history = fair.history
after.to_html(folder / "report.html", before=before)
print(after, f"\nThe report is {folder / 'report.html'}")
