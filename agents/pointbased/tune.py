from types import SimpleNamespace

P = SimpleNamespace(
    gain=0.01,
    hint=0.3,
    hopeful=0.3,
    evaltol=0.01,
    lptol=0.05,
    remix=0.4,
    settle=0.2,
    soft=0.1,
    least=1e-6,
    dive=1e-3,
    fresh=0.9,
    child=1.0,
    cut=0.02,
    share=0.35,
    step=0.1,
)
