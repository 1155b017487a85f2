-- For each class: how many welds are likely to meet it, and what their own tests say.
-- Probabilities come from held-out predictions. For screening, not certification.
SELECT
    c.class_name, -- The class, as named in the settings
    count(*) AS welds, -- Welds, without repeated rows
    count(*) FILTER (c.probability >= 0.9) AS likely, -- Welds with a probability of 0.9 or more of meeting all limits
    count(*) FILTER (c.probability > 0.1 AND c.probability < 0.9) AS uncertain, -- Welds between 0.1 and 0.9
    count(*) FILTER (c.probability <= 0.1) AS unlikely, -- Welds at 0.1 or less
    count(*) FILTER (c.probability IS NULL) AS not_predicted, -- Welds for which a limited property cannot be predicted
    count(c.is_tensile_met) AS tensile_tested, -- Welds with a full tensile test
    count(*) FILTER (c.is_tensile_met) AS tensile_met, -- Those whose test meets the tensile limits
    c.is_simulated -- True if the welds are simulated
FROM weld_classes AS c
JOIN welds AS w ON w.weld_id = c.weld_id
WHERE NOT w.is_repeat
GROUP BY c.class_name, c.is_simulated
ORDER BY c.class_name
