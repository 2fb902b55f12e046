% The piggyback iteration for a TV denoising case, from the file alone.
%   refpiggy case case.mat
%   octave piggyback_from_case.m
%   refpiggy check case.mat result.mat
c = load('case.mat');
n = numel(c.target);
pixels = 1:n;
rest = n+1:numel(c.x0);
target = reshape(c.target', [], 1);  % planes are in row-major order
x = c.x0; y = c.y0; X = 0 * x; Y = 0 * y;

for k = 1:5000
    v = x - c.tau .* (c.K' * y);
    V = X - c.tau .* (c.K' * Y);
    V(pixels) = V(pixels) - c.tau(1) * (x(pixels) - target) / n;

    u = (v(pixels) + c.tau(1) * c.g0_center) / (1 + c.tau(1));
    U = V(pixels) / (1 + c.tau(1));
    q = reshape(v(rest), [], 2);
    Q = reshape(V(rest), [], 2);
    radius = c.tau(end) * c.g1_weight;
    len = max(hypot(q(:, 1), q(:, 2)), radius);
    Q = (1 - radius ./ len) .* Q + (len > radius) .* radius .* q .* sum(q .* Q, 2) ./ len.^3;
    q = (1 - radius ./ len) .* q;
    xn = [u; q(:) / (1 + c.tau(end) * c.g1_smoothing)];
    Xn = [U; Q(:) / (1 + c.tau(end) * c.g1_smoothing)];

    y = (y + c.sigma .* (c.K * (xn + c.omega * (xn - x)))) ./ (1 + c.sigma * c.f0_weight);
    Y = (Y + c.sigma .* (c.K * (Xn + c.omega * (Xn - X)))) ./ (1 + c.sigma * c.f0_weight);
    x = xn; X = Xn;
    if k <= size(c.trace_x, 1)
        trace_x(:, k) = x; trace_y(:, k) = y; trace_X(:, k) = X; trace_Y(:, k) = Y;
    end
end

solution = reshape(u, fliplr(size(c.target)))';
grad_weight = sum(sum(reshape(X(rest), [], 2) .* q, 2) ./ max(hypot(q(:, 1), q(:, 2)), realmin));
save('-v7', 'result.mat', 'grad_weight', 'solution', 'trace_x', 'trace_y', 'trace_X', 'trace_Y');
