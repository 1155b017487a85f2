-- Every shape and weld model's error on held-out data, beside that of predicting the mean.
-- Only rows with the same pipeline, task and protocol were scored on the same data, and are ranked together.
WITH scores AS (
    SELECT
        'shape' AS pipeline,
        process AS task,
        validation AS protocol,
        model,
        sqrt(avg(mse_mm2 ORDER BY held_out)) AS rmse,
        NULL::DOUBLE AS r2,
        is_simulated
    FROM shape_scores
    GROUP BY process, validation, model, is_simulated
    UNION ALL
    SELECT 'weld', target, protocol, model, rmse, r2, is_simulated FROM weld_scores
    UNION ALL
    SELECT 'weld', target, 'study: ' || protocol, model, rmse, r2, is_simulated FROM weld_supervised_models
    UNION ALL
    SELECT 'weld', target, 'study: ' || protocol, model, rmse, r2, is_simulated FROM weld_self_trained_models
)
SELECT
    pipeline, -- shape or weld
    task, -- The process, or the weld property
    protocol, -- What was held out
    rank() OVER (same_data ORDER BY rmse) AS rank, -- 1 has the least error
    model, -- served is the one that predicts
    rmse, -- Root mean square error, in mm or in the property's unit
    max(rmse) FILTER (model = 'mean') OVER same_data AS baseline_rmse, -- That of the training mean
    r2, -- R², for welds
    is_simulated -- True if the data is simulated
FROM scores
WINDOW same_data AS (PARTITION BY pipeline, task, protocol)
ORDER BY pipeline, task, protocol, rank, model
