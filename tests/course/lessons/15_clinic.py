CLAIMS = """
import math

assert not md.explain(healthy).findings
patients = [patient_1, patient_2, patient_3, patient_4, patient_5, patient_6]
cures = ["zero_grad", "log_softmax", "255", "axis 0", "1:]", "training="]
for patient, words in zip(patients, cures):
    assert words in str(md.explain(patient).findings[0]), md.explain(patient)

assert abs(healthy.value("loss").item() - math.log(10)) < 0.1
assert patient_3.value("loss").item() > 10
assert abs(patient_4.value("loss").item() - math.log(32)) < 0.1
assert (together == labels[:100]).sum() > 85 and (alone == labels[:100]).sum() < 20
assert len(set(written[5:])) == 1
assert not md.equal(model(images), model(images))


def loss_after(step, inputs):
    train(step, inputs)
    return step(inputs, labels).item()


for step, inputs, low, high in [
    (healthy_step, images, 0, 0.4),
    (step_1, images, 2.2, 2.4),
    (healthy_step, scans, 2, 2.6),
]:
    model, optimizer = new_patient()
    assert low < loss_after(step, inputs) < high

model, optimizer = new_patient()
assert not md.explain(train(healthy_step, targets=labels[md.randperm(len(labels))])).findings
"""
WRONG = {
    "train-step": """
def train_step(model, optimizer, x, y):
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    return loss
""",
    "standardise-columns": """
def standardised(training, test):
    return [(x - x.mean(0)) / x.std(0) for x in (training, test)]
""",
    "mixes-examples": """
def mixes_examples(model, x):
    return not md.allclose(model(x)[:1], model(x[:1]))
""",
}
