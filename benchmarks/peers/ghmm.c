/* GHMM's algorithms behind plain arrays, for ghmm.py to call. */
#include <stdlib.h>
#include <string.h>

#include <ghmm/ghmm.h>
#include <ghmm/model.h>
#include <ghmm/foba.h>
#include <ghmm/reestimate.h>
#include <ghmm/sequence.h>
#include <ghmm/viterbi.h>

/* Debian's build leaves these to ATLAS. Only GHMM's multivariate models call them. */
void clapack_dgetrf(void) { abort(); }
void clapack_dgetri(void) { abort(); }
void clapack_dpotrf(void) { abort(); }

ghmm_dmodel *model(int n, int m, const double *start, const double *A, const double *B) {
    int *ins = calloc(n, sizeof(int)), *outs = calloc(n, sizeof(int));
    for (int k = 0; k < n * n; k++)
        if (A[k] > 0) outs[k / n]++, ins[k % n]++;
    ghmm_dmodel *hmm = ghmm_dmodel_calloc(m, n, GHMM_kDiscreteHMM, ins, outs);
    hmm->prior = -1;
    for (int i = 0; i < n; i++) {
        hmm->s[i].pi = start[i];
        hmm->s[i].in_states = hmm->s[i].out_states = 0;
        memcpy(hmm->s[i].b, B + (long)i * m, m * sizeof(double));
    }
    for (int k = 0; k < n * n; k++)
        if (A[k] > 0) {
            ghmm_dstate *from = &hmm->s[k / n], *to = &hmm->s[k % n];
            from->out_id[from->out_states] = k % n, from->out_a[from->out_states++] = A[k];
            to->in_id[to->in_states] = k / n, to->in_a[to->in_states++] = A[k];
        }
    free(ins), free(outs);
    return hmm;
}

void viterbi(ghmm_dmodel *hmm, int *x, const int *lengths, int count, int *path) {
    for (int s = 0; s < count; x += lengths[s], path += lengths[s++]) {
        int length;
        double log_p;
        int *found = ghmm_dmodel_viterbi(hmm, x, lengths[s], &length, &log_p);
        memcpy(path, found, lengths[s] * sizeof(int));
        free(found);
    }
}

/* Rows of `table` in turn; with two of them, the forward pass stays in the cache. */
static double **rows(double *table, int length, int n, int kept) {
    double **row = malloc(length * sizeof(double *));
    for (long t = 0; t < length; t++) row[t] = table + t % kept * n;
    return row;
}

void likelihood(ghmm_dmodel *hmm, int *x, const int *lengths, int count, double *total) {
    int longest = 0;
    for (int s = 0; s < count; s++) longest = lengths[s] > longest ? lengths[s] : longest;
    double *table = malloc(2 * hmm->N * sizeof(double)), *scale = malloc(longest * sizeof(double)), log_p;
    double **alpha = rows(table, longest, hmm->N, 2);
    for (int s = 0; s < count; x += lengths[s++]) {
        ghmm_dmodel_forward(hmm, x, lengths[s], alpha, scale, &log_p);
        *total += log_p;
    }
    free(table), free(scale), free(alpha);
}

void posteriors(ghmm_dmodel *hmm, int *x, int length, double *table, double *scratch) {
    double **alpha = rows(table, length, hmm->N, length), **beta = rows(scratch, length, hmm->N, length);
    double *scale = malloc(length * sizeof(double)), log_p;
    ghmm_dmodel_forward(hmm, x, length, alpha, scale, &log_p);
    ghmm_dmodel_backward(hmm, x, length, beta, scale);
    for (long k = 0; k < (long)length * hmm->N; k++) table[k] *= scratch[k];
    free(alpha), free(beta), free(scale);
}

void baum_welch(ghmm_dmodel *original, int *x, const int *lengths, int count, int iterations, double *A) {
    ghmm_dmodel *hmm = ghmm_dmodel_copy(original);
    ghmm_dseq *data = ghmm_dseq_calloc(count);
    for (int s = 0; s < count; x += lengths[s++])
        data->seq[s] = x, data->seq_len[s] = lengths[s], data->seq_w[s] = 1;
    ghmm_dmodel_baum_welch_nstep(hmm, data, iterations, 0);
    for (int i = 0; i < hmm->N; i++)
        for (int k = 0; k < hmm->s[i].out_states; k++) A[(long)i * hmm->N + hmm->s[i].out_id[k]] = hmm->s[i].out_a[k];
    ghmm_dseq_subseq_free(data);
    ghmm_dmodel_free(&hmm);
}
